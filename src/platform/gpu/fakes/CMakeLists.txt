# Stand-ins for NVIDIA's libraries, named as the driver names them. LD_LIBRARY_PATH=build/fakes selects them.
set(fake_driver_version 570.99.01)

function(stoker_fake_library target name)
  add_library(${target} SHARED ${target}.cpp)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(${target} PRIVATE FAKE_DRIVER_VERSION="${fake_driver_version}")
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} VERSION ${fake_driver_version} SOVERSION 1
                                             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fakes)
endfunction()

stoker_fake_library(fake_nvml nvidia-ml)
stoker_fake_library(fake_cuda cuda)

if(TARGET platform_gpu_test)
  add_dependencies(platform_gpu_test fake_nvml fake_cuda)
  target_compile_definitions(platform_gpu_test PRIVATE FAKES_FOLDER="${PROJECT_BINARY_DIR}/fakes"
                                                       FAKE_DRIVER_VERSION="${fake_driver_version}")
endif()
