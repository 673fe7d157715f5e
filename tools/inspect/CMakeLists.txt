set(CURSES_NEED_NCURSES ON)
set(CURSES_NEED_WIDE ON)
find_package(Boost 1.74 REQUIRED)
find_package(Curses REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)

add_library(shmq_inspect STATIC
  dashboard.cpp doctor.cpp json_entry.cpp manage.cpp metrics.cpp put.cpp remove.cpp show.cpp tail.cpp
  text.cpp top.cpp wording.cpp)
target_include_directories(shmq_inspect SYSTEM PRIVATE ${CURSES_INCLUDE_DIRS})
target_link_libraries(shmq_inspect
  PUBLIC shmq_console PRIVATE Boost::headers nlohmann_json::nlohmann_json ${CURSES_LIBRARIES})
