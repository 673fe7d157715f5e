set(CURSES_NEED_NCURSES ON)
set(CURSES_NEED_WIDE ON)
find_package(Curses REQUIRED)

target_sources(shmq_cli PRIVATE dashboard.cpp doctor.cpp json_entry.cpp manage.cpp metrics.cpp
               put.cpp show.cpp tail.cpp text.cpp top.cpp wording.cpp)
target_include_directories(shmq_cli SYSTEM PRIVATE ${CURSES_INCLUDE_DIRS})
target_link_libraries(shmq_cli PRIVATE ${CURSES_LIBRARIES})
