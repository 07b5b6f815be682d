/* jiffy-folders narrows its filter to one of two. They take the places of a monitor's threads. */
#pragma once

#include "jailer/jail.h"

#define SYSCALLS_WRITER JAIL_THREAD_MAIN
#define SYSCALLS_READER JAIL_THREAD_PAGER
