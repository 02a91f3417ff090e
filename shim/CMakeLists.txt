# The shim is loaded into every process of an image that we did not build. It is linked without a C library, so
# that it asks for no symbol version, and names only the two libraries in which glibc 2.28 keeps dlvsym and threads.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(stoker-share SHARED ${sources})
target_include_directories(stoker-share PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(stoker-share PRIVATE -O2 -fno-exceptions -fno-rtti -fno-threadsafe-statics
                                            -fvisibility=hidden -U_GLIBCXX_ASSERTIONS -U_FORTIFY_SOURCE)
target_link_options(stoker-share PRIVATE -nostdlib -s -Wl,-z,nodelete
                                         -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_libraries(stoker-share PRIVATE -Wl,--no-as-needed -l:libdl.so.2 -l:libpthread.so.0 -lgcc)
set_target_properties(stoker-share PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
