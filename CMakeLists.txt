cmake_minimum_required(VERSION 3.18)
project(arena_planner LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS passes/placement/native/*.cpp)
# NOMINSIZE: nanobind would otherwise optimise the search for size.
nanobind_add_module(_native NOMINSIZE ${sources})
# Fused multiply-adds round differently, and would change a seeded search between machines.
target_compile_options(_native PRIVATE -Wall -Wextra -ffp-contract=off)

install(TARGETS _native LIBRARY DESTINATION passes/placement)
