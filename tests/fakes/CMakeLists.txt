# Stand-ins for NVIDIA's libraries. They are compiled against NVIDIA's headers, so their signatures are the real ones.
if("$ENV{XDG_CACHE_HOME}" STREQUAL "")
  set(cache $ENV{HOME}/.cache)
else()
  set(cache $ENV{XDG_CACHE_HOME})
endif()
add_library(nvidia_headers INTERFACE)
target_include_directories(nvidia_headers SYSTEM INTERFACE ${cache}/stoker/nvidia/include)

add_library(fake_wire OBJECT wire.cpp)

function(stoker_fake_driver_library target name)
  add_library(${target} SHARED ${ARGN})
  target_link_libraries(${target} PRIVATE fake_wire nvidia_headers Threads::Threads ${CMAKE_DL_LIBS})
  target_compile_options(${target} PRIVATE -Wno-deprecated-declarations)
  # Like the real ones, they need no C++ library, and their own references ignore what is preloaded.
  target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc -Wl,-Bsymbolic -Wl,-z,nodelete -s
                                        -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION 1
                                             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fake-driver)
endfunction()

stoker_fake_driver_library(fake_libcuda cuda cuda_contexts.cpp cuda_memory.cpp cuda_resolver.cpp cuda_work.cpp)
stoker_fake_driver_library(fake_libnvml nvidia-ml nvml_devices.cpp nvml_mig.cpp)
add_custom_target(fake_driver DEPENDS fake_libcuda fake_libnvml)

add_library(fake_machine STATIC fake_machine.cpp)
target_include_directories(fake_machine PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(fake_machine PRIVATE FAKES_SOURCE="${CMAKE_CURRENT_SOURCE_DIR}"
                                                FAKES_BUILT="${PROJECT_BINARY_DIR}/fake-driver")
add_dependencies(fake_machine fake_driver)
