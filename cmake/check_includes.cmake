# cmake -DFOLDER=src/ir -DALLOWED=ir,support -P check_includes.cmake
# Fails if a file in FOLDER includes a header of the project from any other folder than those.
string(REPLACE , | pattern ${ALLOWED})
file(GLOB_RECURSE files ${FOLDER}/*.cpp ${FOLDER}/*.h)
foreach(file IN LISTS files)
  file(STRINGS ${file} lines REGEX "^#include \"")
  list(FILTER lines EXCLUDE REGEX "^#include \"(${pattern})/")
  if(lines)
    message(FATAL_ERROR "${file} has ${lines}, but may include only ${ALLOWED}")
  endif()
endforeach()
