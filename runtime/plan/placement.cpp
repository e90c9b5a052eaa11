#include "runtime/plan/placement.h"

#include "core/base/error.h"
#include "runtime/plan/host_kernels.h"

namespace onnxfold {

Layout Placement::layoutOf(const Value& value) const {
  return value.constant() != nullptr ? Layout::dense(value.type(), value.constant()->shape()) : placeOf(value).layout;
}

Place Placement::allocate(Backend& backend, const Layout& layout) {
  if (!layout.isDense())
    unsupported("internal error: a kernel asks for ", layout.shape, " with strides ", layout.strides);
  schedule_.buffers.push_back({&backend, storageBytes(layout.type, layout.size())});
  return {schedule_.buffers.size() - 1, 0, layout};
}

Place Placement::allocate(Backend& backend, const Operand& output) {
  const std::optional<Place> site = joins_.siteOf(output, backend);
  return site ? *site : allocate(backend, output.layout);
}

void Placement::assign(const Value& value, Place place) { places_[&value] = {std::move(place)}; }

const Place& Placement::placeOf(const Value& value) const {
  const auto found = places_.find(&value);
  if (found == places_.end()) unsupported("internal error: ", quote(value.name()), " is read before it is computed");
  return found->second.front();
}

/// The whole buffer moves, so that the view keeps its strides.
Place Placement::transferred(Place place, Backend& backend) {
  if (&backendOf(place) == &backend) return place;
  const auto [twin, isNew] = twins_.emplace(place.buffer, 0);
  if (isNew) {
    const size_t bytes = schedule_.buffers[place.buffer].bytes;
    const Place target = allocate(backend, Layout::dense(ElementType::UInt8, {static_cast<int64_t>(bytes)}));
    schedule_.tasks.push_back(
        {nullptr, {}, "transfer", {{place.buffer, 0, target.layout}}, {target}, 0, makeTransferKernel(bytes)});
    twin->second = target.buffer;
  }
  place.buffer = twin->second;
  return place;
}

Place Placement::rearranged(const Place& place, const Layout& layout) {
  Place result = allocate(backendOf(place), layout);
  copy(place, result, nullptr);
  return result;
}

void Placement::isolateTensorsToTransfer(const Node& node, const Backend& backend) {
  for (const Value* input : node.inputs()) {
    if (input == nullptr || input->constant() != nullptr) continue;
    const Place place = placeOf(*input);
    const Layout& layout = place.layout;
    const bool isSmall = 2 * storageBytes(layout.type, layout.size()) < schedule_.buffers[place.buffer].bytes;
    if (!isSmall || &backendOf(place) == &backend) continue;
    std::vector<Place>& places = places_[input];
    places.insert(places.begin(), rearranged(place, Layout::ordered(layout.type, layout.shape, layout.order())));
  }
}

Place Placement::demand(const Value& value, Backend& backend, const Layout& layout) {
  if (value.constant() != nullptr) {
    Place place = allocate(backend, layout);
    schedule_.buffers.back().constant = *value.constant();
    schedule_.buffers.back().constantLayout = layout;
    return place;
  }
  const Place origin = placeOf(value);
  std::vector<Place>& places = places_[&value];
  for (const Place& place : places) {
    if (&backendOf(place) == &backend && place.layout.matches(layout)) return {place.buffer, place.offset, layout};
  }
  Place place = transferred(origin, backend);
  if (!place.layout.matches(layout)) place = rearranged(place, layout);
  places.push_back(place);
  return {place.buffer, place.offset, layout};
}

void Placement::copy(const Place& from, const Place& to, const Node* node) {
  Backend& backend = backendOf(to);
  Task task{&backend, {}, "copy", {from}, {to}, 0, backend.makeCopy()};
  if (node != nullptr) task.nodes.push_back(node);
  twins_.erase(to.buffer);
  schedule_.tasks.push_back(std::move(task));
}

Task& Placement::append(Step step, Backend& backend) {
  Task task{&backend, std::move(step.nodes), std::move(step.method), {}, {}, step.scratchBytes, std::move(step.kernel)};
  for (const Operand& input : step.inputs) task.inputs.push_back(demand(*input.value, backend, input.layout));
  for (const Operand& output : step.outputs) {
    const Place& place = task.outputs.emplace_back(allocate(backend, output));
    assign(*output.value, place);
    twins_.erase(place.buffer);
  }
  absorbed_.insert(task.nodes.begin(), task.nodes.end());
  return schedule_.tasks.emplace_back(std::move(task));
}

}  // namespace onnxfold
