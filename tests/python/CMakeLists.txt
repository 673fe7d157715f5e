find_package(Python REQUIRED COMPONENTS Interpreter)

add_test(NAME python.pytest COMMAND ${Python_EXECUTABLE} -m pytest --quiet -r fEsx
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set(environment PYTHONPATH=${PROJECT_BINARY_DIR}/python PYTHONDONTWRITEBYTECODE=1
    SHMQ_CAMERA=$<TARGET_FILE:shmq_camera>)
set_tests_properties(python.pytest PROPERTIES TIMEOUT 600 LABELS soak ENVIRONMENT "${environment}")

add_test(NAME python.install COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/install.sh
         ${PROJECT_SOURCE_DIR} ${Python_EXECUTABLE} git)
set_tests_properties(python.install PROPERTIES TIMEOUT 900 LABELS check COST 60)
