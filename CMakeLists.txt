# Installs the same Python packages, block descriptions and flowgraphs as the wheel. Nothing is compiled.
cmake_minimum_required(VERSION 3.16)
project(gr-gensec LANGUAGES NONE)

function(imports_gnuradio result python)
  execute_process(COMMAND "${python}" -c "from gnuradio import gr" RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
  if(failed)
    set(${result} FALSE PARENT_SCOPE)
  else()
    set(${result} TRUE PARENT_SCOPE)
  endif()
endfunction()

# The first Python on the PATH is often not GNU Radio's.
find_program(PYTHON_EXECUTABLE python3 DOC "The Python that runs the flowgraphs")
imports_gnuradio(usable "${PYTHON_EXECUTABLE}")
if(NOT usable)
  imports_gnuradio(usable /usr/bin/python3)
  if(NOT usable)
    message(FATAL_ERROR "Found no Python that imports gnuradio. Install GNU Radio, or set -DPYTHON_EXECUTABLE.")
  endif()
  message(STATUS "${PYTHON_EXECUTABLE} does not import gnuradio; using /usr/bin/python3")
  set(PYTHON_EXECUTABLE /usr/bin/python3)
endif()

execute_process(
  COMMAND "${PYTHON_EXECUTABLE}" -c "import torch, fpsample, jinja2, laspy, pydantic, pypcd4, safetensors, trimesh, typer, zmq"
  RESULT_VARIABLE lacks_libraries OUTPUT_QUIET ERROR_QUIET)
if(lacks_libraries)
  message(WARNING "${PYTHON_EXECUTABLE} lacks libraries that the blocks need; docs/guides/install.md shows how to add them.")
endif()

if(NOT GR_PYTHON_DIR)
  # Where this Python already looks under the prefix, or else the usual place.
  execute_process(
    COMMAND "${PYTHON_EXECUTABLE}" -c "
import os, site, sys
prefix = os.path.join(sys.argv[1], 'lib', '')
known = [os.path.relpath(p, sys.argv[1]) for p in site.getsitepackages() if p.startswith(prefix)]
print(known[0] if known else 'lib/python%d.%d/site-packages' % sys.version_info[:2])" "${CMAKE_INSTALL_PREFIX}"
    OUTPUT_VARIABLE GR_PYTHON_DIR OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
message(STATUS "Python packages go to ${GR_PYTHON_DIR}")

install(DIRECTORY models/gensec_models gr-gensec/python/gensec calibration/gensec_calibration tools/gensec_tools
        DESTINATION "${GR_PYTHON_DIR}" PATTERN __pycache__ EXCLUDE)
install(DIRECTORY gr-gensec/grc/ DESTINATION share/gnuradio/grc/blocks)
install(DIRECTORY flowgraphs/ DESTINATION share/gr-gensec/flowgraphs FILES_MATCHING PATTERN "*.grc")

file(WRITE "${CMAKE_BINARY_DIR}/gensec" "#!/bin/sh\nexec \"${PYTHON_EXECUTABLE}\" -m gensec_tools \"$@\"\n")
install(PROGRAMS "${CMAKE_BINARY_DIR}/gensec" DESTINATION bin)
