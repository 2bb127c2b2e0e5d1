set(generated ${PROJECT_BINARY_DIR}/generated)
set(headers)
foreach(schema program tensor_data)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/executorch/${schema}.fbs)
  set(header ${generated}/formats/executorch/${schema}_generated.h)
  add_custom_command(
    OUTPUT ${header} DEPENDS ${source}
    COMMAND ${FLATC} --cpp --scoped-enums -o ${generated}/formats/executorch ${source})
  list(APPEND headers ${header})
endforeach()
add_custom_target(schema_headers DEPENDS ${headers})

aneroid_layer(formats COLD USES ops LINKS PkgConfig::minizip PkgConfig::photos ZLIB::ZLIB
              HEADERS protozero::headers flatbuffers::headers nlohmann_json::nlohmann_json)
add_dependencies(aneroid_formats schema_headers)
target_include_directories(aneroid_formats SYSTEM PRIVATE ${generated})
