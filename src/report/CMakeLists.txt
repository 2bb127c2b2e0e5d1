aneroid_layer(report COLD USES tasks HEADERS nlohmann_json::nlohmann_json)
target_compile_definitions(aneroid_report PRIVATE ANEROID_VERSION="${PROJECT_VERSION}")

# The web page's parts are compiled in, as string constants.
set(constants "#pragma once\n")
macro(embed name)
  set(text "")
  foreach(part ${ARGN})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${part})
    file(READ page/${part} content)
    string(APPEND text "${content}")
  endforeach()
  string(APPEND constants "constexpr const char* ${name} = R\"page(${text})page\";\n")
endmacro()
embed(kPageMarkup page.html)
embed(kPageStyle page.css)
embed(kPageScript elements.js timeline.js groups.js neighbours.js op_table.js compression.js page.js)

set(generated ${PROJECT_BINARY_DIR}/generated)
file(WRITE ${generated}/report/page_generated.h.new "${constants}")
file(COPY_FILE ${generated}/report/page_generated.h.new ${generated}/report/page_generated.h
     ONLY_IF_DIFFERENT)
target_include_directories(aneroid_report SYSTEM PRIVATE ${generated})
