# `cpack` makes one .deb of all that `cmake --install` installs.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "the shmq authors")
set(CPACK_PACKAGE_DESCRIPTION
    "Processes on one Linux host share streams, consumer groups, lists and pub/sub
through memory-mapped files. This package has the C++ library and its headers.")
if(SHMQ_TOOLS)
  string(APPEND CPACK_PACKAGE_DESCRIPTION "\nIt also has the shmq command.")
endif()
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
# Depends comes from what the binaries link, so it is right for the release that built them.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "g++ | clang, cmake | pkgconf")
if(BUILD_SHARED_LIBS)
  # This also has ldconfig run. Only this version is known to fit a program linked with it.
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
endif()
include(CPack)
