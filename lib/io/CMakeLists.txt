onnxfold_library(io PUBLIC onnxfold_core tomlplusplus::tomlplusplus
                 PRIVATE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf-lite miniz::miniz
                         libjpeg-turbo::turbojpeg ${PNG_LIBRARY})
