# Libraries that tests offer in the place of a driver.
add_library(deep_bound_loader MODULE deep_bound_loader.cpp)
add_library(telemetry_probe MODULE telemetry_probe.cpp)
