# One target a folder, in the order in which includes may point: each uses only those above it.
stoker_folder(base USES stoker_fmt)
target_compile_definitions(base PUBLIC STOKER_VERSION="${PROJECT_VERSION}")
file(GLOB_RECURSE sdk_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/sdk/python/stoker/*.py)
stoker_embed(base embedded_sdk ROOT ${PROJECT_SOURCE_DIR}/sdk/python FILES ${sdk_files})

stoker_folder(core/model USES base)
stoker_folder(core/sched USES core_model)
stoker_folder(core/scale USES core_model)
stoker_folder(core/route USES core_model)
stoker_folder(core/control USES core_sched core_scale)

stoker_folder(protocol USES core_model LINKS Boost::json ${YAML_CPP})

stoker_folder(platform/os USES base Threads::Threads LINKS Boost::headers PkgConfig::SODIUM)
stoker_folder(platform/http USES protocol platform_os LINKS Boost::headers CURL::libcurl)
stoker_folder(platform/store USES protocol platform_os LINKS SQLite::SQLite3)
file(GLOB migration_files CONFIGURE_DEPENDS platform/store/migrations/*.sql)
stoker_embed(platform_store embedded_migrations ROOT ${CMAKE_CURRENT_SOURCE_DIR} FILES ${migration_files})
stoker_folder(platform/blob USES protocol platform_os)
stoker_folder(platform/image USES protocol platform_os LINKS Boost::url)
stoker_folder(platform/sandbox USES protocol platform_os LINKS PkgConfig::MNL)
add_executable(stoker-init platform/sandbox/init/init.cpp)
target_include_directories(stoker-init PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_options(stoker-init PRIVATE -static -s)
stoker_embed(platform_sandbox embedded_init ROOT ${CMAKE_CURRENT_BINARY_DIR}
             FILES ${CMAKE_CURRENT_BINARY_DIR}/stoker-init DEPENDS stoker-init)
stoker_folder(platform/gpu USES protocol platform_os LINKS ${CMAKE_DL_LIBS} TEST_USES fake_machine)

stoker_folder(roles/server USES core_control platform_store platform_blob platform_http)
stoker_folder(roles/gateway USES core_route platform_http LINKS Boost::headers)
stoker_folder(roles/agent USES core_scale platform_blob platform_gpu platform_http platform_image platform_sandbox
              TEST_USES fake_machine)
stoker_embed(roles_agent embedded_shim ROOT ${PROJECT_BINARY_DIR}/shim
             FILES ${PROJECT_BINARY_DIR}/shim/libstoker-share.so DEPENDS stoker-share)
stoker_folder(roles/keeper USES platform_gpu platform_sandbox)
stoker_folder(roles/sim USES core_control protocol platform_gpu)

stoker_folder(cli USES roles_server roles_gateway roles_agent roles_keeper roles_sim LINKS CLI11::CLI11)

add_executable(stoker cli/main.cpp)
target_link_libraries(stoker PRIVATE cli)
set_target_properties(stoker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
