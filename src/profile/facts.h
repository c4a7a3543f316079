/* The keys of the facts that reports rely on. docs/formats.md lists all. */
#pragma once

#define KP_FACT_NAME "target.name"
#define KP_FACT_UUID "target.uuid"
#define KP_FACT_PID "target.pid"
#define KP_FACT_PAUSED "target.paused" /* Why; absent if the VM was never seen paused. */
#define KP_FACT_FREQUENCY "recording.frequency_hz"
#define KP_FACT_ENDED_BY "recording.ended_by"
#define KP_FACT_GUEST_KERNEL "guest.kernel"
#define KP_FACT_GUEST_SYMBOLS "guest.symbols"

/* How each was measured; absent if it wasn't. */
#define KP_FACT_WAITS "measured.waits"
#define KP_FACT_EXITS "measured.exits"
#define KP_FACT_EXITS_ISA "host.isa"
#define KP_FACT_IO "measured.io"

/* Of the disks, numbered from 0: "disk.0.name", "disk.0.image" and so on. */
#define KP_FACT_DISK_FORMAT "disk.%u.%s"

#define KP_ENDED_BY_DURATION "duration"
#define KP_ENDED_BY_SIGNAL "signal"
#define KP_ENDED_BY_VM "vm-stopped"
