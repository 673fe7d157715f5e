# shellcheck shell=bash
# The blocks that get other than the usual treatment, by page and first line. The usual is that C++
# is compiled, and that commands are run on an empty store and must print what a transcript shows.

# Sets `treatment`:
#   usual
#   seeded  The stores are first given what seed_stores makes.
#   sample  The same, and the output shown is that of a busier store, so it is not compared.
#   quoted  Each line must be in a test's source, which is compiled and run there.
#   unrun   With the reason.
choose_treatment() {
  case "${page#docs/}: ${lines[0]#\$ }" in
    'operating.md: shmq tail '* | 'commands.md: journalctl '*) treatment=seeded ;;
    'disks.md: shmq sync '* | 'jobs.md: shmq dead '*) treatment=seeded ;;
    'operating.md: export '* | 'operating.md: shmq inspect '*) treatment=sample ;;
    'pubsub.md: shmq --json PSUBSCRIBE '*) treatment=sample ;;
    'disks.md: shmq --store shop snapshot save '*) treatment=sample ;;
    'internals/testing.md: TEST('* | 'internals/testing.md: '*explore_race*) treatment=quoted ;;

    # They build the project or run its tests.
    *': tools/dev '* | *': cmake '*) treatment=unrun ;;
    # They build a user's program. tests/install does so in the same ways.
    *': find_package('* | *': include(FetchContent)' | *': g++ '*) treatment=unrun ;;
    'c.md: cc '*) treatment=unrun ;;
    # Its roles run until they are killed. python/tests/test_camera.py runs the same.
    'frames.md: shmq_camera '*) treatment=unrun ;;
    # They install packages.
    *': sudo apt-get '* | *': micromamba '* | *': pip '*) treatment=unrun ;;
    # It needs another host. tests/bridge runs the same against servers of its own.
    'other-hosts.md: shmq bridge '*) treatment=unrun ;;
    # It takes Redis's port. tests/gateway runs the same on a free one.
    'redis-clients.md: shmq --store shop serve --port 6379 '*) treatment=unrun ;;
    # Its roles run until they are killed. tests/examples runs the same sale.
    'streams.md: sale() '*) treatment=unrun ;;

    *) treatment=usual ;;
  esac
}
