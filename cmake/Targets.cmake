function(stoker_sanitize target)
  if(STOKER_SANITIZE)
    target_compile_options(${target} PUBLIC -fsanitize=${STOKER_SANITIZE} -fno-sanitize-recover=all)
    target_link_options(${target} PUBLIC -fsanitize=${STOKER_SANITIZE})
  endif()
endfunction()

# stoker_folder(core/sched USES core_model LINKS some::library) makes the library `core_sched` from the folder's
# sources, and the test program `core_sched_test` from its *_test.cpp files.
function(stoker_folder folder)
  cmake_parse_arguments(ARG "" "" "USES;LINKS;TEST_USES" ${ARGN})
  string(REPLACE "/" "_" name ${folder})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  set(tests ${sources})
  list(FILTER tests INCLUDE REGEX "_test\\.cpp$")
  list(FILTER sources EXCLUDE REGEX "(_test|/main)\\.cpp$")

  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${name} PUBLIC ${ARG_USES} PRIVATE ${ARG_LINKS})
  stoker_sanitize(${name})

  if(STOKER_TESTS AND tests)
    add_executable(${name}_test ${tests})
    # Tests are not optimised: they compile three times faster.
    target_compile_options(${name}_test PRIVATE -O0)
    target_link_libraries(${name}_test PRIVATE ${name} ${ARG_LINKS} ${ARG_TEST_USES} GTest::gmock GTest::gtest_main
                                               ${RAPIDCHECK})
    set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
    set_tests_properties(${name} PROPERTIES TIMEOUT 300)
  endif()
endfunction()

# Compiles files into `target`, as the result of `std::span<const EmbeddedFile> stoker::${function}()`.
# Each is named by its path below ROOT.
function(stoker_embed target function)
  cmake_parse_arguments(ARG "" "ROOT" "FILES;DEPENDS" ${ARGN})
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${function}.cpp)
  set(labels "")
  set(rows "")
  set(index 0)
  foreach(file IN LISTS ARG_FILES)
    file(RELATIVE_PATH path ${ARG_ROOT} ${file})
    set(label ${function}_${index})
    string(APPEND labels
      "asm(\".pushsection .rodata; ${label}: .incbin \\\"${file}\\\"; ${label}_end: .popsection\");\n"
      "extern \"C\" [[gnu::visibility(\"hidden\")]] const char ${label}[], ${label}_end[];\n")
    string(APPEND rows "    {\"${path}\", {${label}, ${label}_end}},\n")
    math(EXPR index "${index} + 1")
  endforeach()
  string(CONCAT text "#include <vector>\n#include \"base/embedded_file.h\"\n${labels}namespace stoker {\n"
    "std::span<const EmbeddedFile> ${function}() {\n  static const std::vector<EmbeddedFile> files = {\n${rows}  };\n"
    "  return files;\n}\n}\n")
  file(CONFIGURE OUTPUT ${output} CONTENT "${text}" @ONLY)
  set_source_files_properties(${output} PROPERTIES OBJECT_DEPENDS "${ARG_FILES}")
  target_sources(${target} PRIVATE ${output})
  if(ARG_DEPENDS)
    add_dependencies(${target} ${ARG_DEPENDS})
  endif()
endfunction()
