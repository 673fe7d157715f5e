// shmq_on_volume TYPE PROGRAM [ARGUMENT...]: runs the program with a fresh file system of that type
// in the place of /dev/shm, where the tests and the demo keep their stores.
#include <sys/mount.h>

#include <iostream>

#include "support/trials.hpp"
#include "surroundings/volume.hpp"

int main(int argc, char** argv) try {
  using namespace shmq::test;
  require(argc >= 3, "usage: shmq_on_volume TYPE PROGRAM [ARGUMENT...]");
  if (const auto reason = why_not_mountable(argv[1])) {
    std::cout << "skipped: " << *reason << '\n';
    return 77;
  }
  require(enter_private_mounts(), "cannot enter private mounts");
  const Volume volume(argv[1]);
  Child child([&] {
    require(enter_private_mounts() &&
                ::mount(volume.path().c_str(), "/dev/shm", nullptr, MS_BIND, nullptr) == 0,
            "cannot cover /dev/shm");
    run_program({argv + 2, argv + argc});
  });
  return child.succeeds() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
