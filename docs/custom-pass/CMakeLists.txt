cmake_minimum_required(VERSION 3.20)
project(custom_pass LANGUAGES CXX)

find_package(onnxfold 0.1 REQUIRED)
add_executable(custom_pass custom_pass.cpp)
target_link_libraries(custom_pass PRIVATE onnxfold::onnxfold)
