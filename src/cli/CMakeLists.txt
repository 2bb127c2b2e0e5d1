add_executable(aneroid arguments.cpp commands.cpp interface_arguments.cpp main.cpp python_commands.cpp)
set_target_properties(aneroid PROPERTIES UNITY_BUILD ON)
target_compile_definitions(aneroid PRIVATE ANEROID_VERSION="${PROJECT_VERSION}")
target_link_libraries(aneroid PRIVATE aneroid_report CLI11::CLI11)
# Not -O0: the linker takes this object's copy of each template for the whole program.
target_compile_options(aneroid PRIVATE ${cold_options})
