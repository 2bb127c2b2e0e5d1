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

aneroid_layer(formats USES ops LINKS PkgConfig::minizip ZLIB::ZLIB
              HEADERS protozero::headers flatbuffers::headers nlohmann_json::nlohmann_json)
target_sources(aneroid_formats PRIVATE ${headers})
target_include_directories(aneroid_formats SYSTEM PRIVATE ${generated})
