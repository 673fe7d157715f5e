#pragma once

/// Marks what the library exports. Everything else is compiled with hidden visibility, so that two
/// copies of the library in one process, as in two plug-ins, share no internal state.
#define SHMQ_API __attribute__((visibility("default")))

/// Marks an internal type that is nested in an exported class, and would otherwise be exported too.
#define SHMQ_INTERNAL __attribute__((visibility("hidden")))
