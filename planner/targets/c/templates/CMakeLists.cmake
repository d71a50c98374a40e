# ${banner}
#
# After add_subdirectory(), link a model's library by its name. The folder also serves as an ESP-IDF
# component, and as the CMake folder of a Zephyr module.

set(here "$${CMAKE_CURRENT_LIST_DIR}")
set(models ${models})
${sources}

# A link-time optimiser can't see the symbol of binary weights, so a library would seem to lack it.
macro(assemble_blob model)
    if($${model}_definitions)
        set_source_files_properties("$${here}/$${model}_weights.c" PROPERTIES COMPILE_OPTIONS -fno-lto)
    endif()
endmacro()

# The kernels are built with your own flags, which choose their tuned paths.
if(ESP_PLATFORM)
    set(sources "")
    set(definitions "")
    foreach(model IN LISTS models)
        list(APPEND sources $${$${model}_sources})
        list(APPEND definitions $${$${model}_definitions})
    endforeach()
    list(REMOVE_DUPLICATES sources)
    idf_component_register(SRCS $${sources} INCLUDE_DIRS "$${here}")
    target_compile_definitions($${COMPONENT_LIB} PRIVATE $${definitions})
    foreach(model IN LISTS models)
        assemble_blob($${model})
    endforeach()
    return()
endif()

if(CMAKE_SOURCE_DIR STREQUAL here)
    cmake_minimum_required(VERSION 3.13)
    project(models C)
endif()
if(NOT CMAKE_C_COMPILER_LOADED)
    enable_language(C)
endif()

foreach(model IN LISTS models)
    if(ZEPHYR_CURRENT_MODULE_DIR)
        zephyr_library_named($${model})
        zephyr_library_sources($${$${model}_sources})
        zephyr_include_directories("$${here}")
    else()
        add_library($${model} STATIC $${$${model}_sources})
        if(TARGET zephyr_interface)
            target_link_libraries($${model} PRIVATE zephyr_interface)
        elseif(NOT MSVC)
            target_link_libraries($${model} PUBLIC m)
        endif()
    endif()
    target_include_directories($${model} PUBLIC "$${here}")
    target_compile_definitions($${model} PRIVATE $${$${model}_definitions})
    assemble_blob($${model})
    target_compile_features($${model} PRIVATE c_std_99)
endforeach()
