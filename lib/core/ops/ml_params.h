#pragma once

#include "core/ops/op_view.h"

/// Parameters of the operators of ai.onnx.ml.
namespace onnxfold {

/// The first of these attributes that is there and not empty, as a tensor of rank 1; else an empty one. The domain
/// has one attribute per element type for each list.
Tensor readList(const OpView& view, std::initializer_list<std::string_view> names);
/// What CategoryMapper, DictVectorizer, LabelEncoder or OneHotEncoder looks its input up in.
Tensor readCategories(const OpView& view, ElementType input);
/// Of a classifier or a ZipMap.
Tensor readClassLabels(const OpView& view);

enum class PostTransform { None, Softmax, Logistic, SoftmaxZero, Probit };
PostTransform readPostTransform(const OpView& view);

/// TreeEnsemble, TreeEnsembleClassifier and TreeEnsembleRegressor. All indices are checked, but a tree may have a
/// cycle.
struct ForestParams {
  static std::optional<ForestParams> read(const OpView& view);

  enum class Test { LessOrEqual, Less, GreaterOrEqual, Greater, Equal, NotEqual, Member, Leaf };
  enum class Aggregate { Average, Sum, Min, Max };
  struct Vote {
    int64_t target;
    double weight;
  };
  struct TreeNode {
    Test test = Test::Leaf;
    bool missingIsTrue = false;
    int64_t feature = 0;
    double threshold = 0;
    size_t ifTrue = 0, ifFalse = 0;
    std::vector<double> members;
    std::vector<Vote> votes;
  };

  std::vector<TreeNode> nodes;
  std::vector<size_t> roots;
  int64_t targets = 0;
  Aggregate aggregate = Aggregate::Sum;
  /// Empty, one for all targets, or one for each.
  std::vector<double> base;
};

}  // namespace onnxfold
