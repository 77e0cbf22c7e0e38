cmake_minimum_required(VERSION 3.20)
project(demo C)

find_program(LAMINA lamina REQUIRED)
find_package(Threads REQUIRED)
set(LAMINA_TARGET cpu CACHE STRING "What `lamina compile --target` takes")

# Compiles a program, and makes it a library that other targets link by that name.
function(add_lamina_library name source)
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/${name})
  get_filename_component(source ${source} ABSOLUTE)
  add_custom_command(
    OUTPUT ${stem}.o ${stem}.h
    COMMAND ${LAMINA} compile ${source} --name ${name} --target ${LAMINA_TARGET} -o ${stem}.o --depfile ${stem}.d ${ARGN}
    DEPENDS ${source}
    DEPFILE ${stem}.d
    VERBATIM)
  add_library(${name} STATIC ${stem}.o)
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE C)
  target_include_directories(${name} PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${name} PUBLIC Threads::Threads m)
endfunction()

add_lamina_library(blur ../blur.lam)
add_executable(demo demo.c)
target_link_libraries(demo blur)
