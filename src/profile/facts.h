/* The keys of the facts that reports rely on. docs/formats.md lists all. */
#pragma once

#define KP_FACT_NAME "target.name"
#define KP_FACT_UUID "target.uuid"
#define KP_FACT_PID "target.pid"
#define KP_FACT_PAUSED "target.paused"   /* Why; absent if the VM was never seen paused. */
#define KP_FACT_RESUMED "target.resumed" /* It was running again at the end. */
#define KP_FACT_FREQUENCY "recording.frequency_hz"
#define KP_FACT_STARTED "recording.started"
#define KP_FACT_ENDED_BY "recording.ended_by"
#define KP_FACT_HOST_ARCH "host.arch"
#define KP_FACT_HOST_KERNEL "host.kernel"
#define KP_FACT_GUEST_KERNEL "guest.kernel"
#define KP_FACT_GUEST_AGENT "guest.agent" /* The transport on which kvmprof-agent answered. */
#define KP_FACT_GUEST_SYMBOLS "guest.symbols"
#define KP_FACT_GUEST_PROGRAMS "guest.programs"
#define KP_FACT_GUEST_USER_STACKS "guest.user_stacks"
/* The boot whose guest kernel frames were named from a list that later proved wrong. */
#define KP_FACT_VOID_BOOT "guest.void-boot"

/* The members of a KpTenancy. */
#define KP_FACT_PLATFORM "target.platform"
#define KP_FACT_PLATFORM_ID "target.id"
#define KP_FACT_OWNER "target.owner"
#define KP_FACT_FLAVOR "target.flavor"
#define KP_PLATFORM_PROXMOX "Proxmox"
#define KP_PLATFORM_OPENSTACK "OpenStack"
#define KP_PLATFORM_KUBEVIRT "KubeVirt"

/* Only a perf.data has these. */
#define KP_FACT_EVENT "recording.event"
#define KP_FACT_CHOICE_FORMAT                                                                      \
  "recording.event.%u"                    /* What --event can choose, if there are several. */
#define KP_FACT_WEIGHT "recording.weight" /* What samples weigh, if it isn't nanoseconds. */

/* How each was measured; absent if it wasn't. */
#define KP_FACT_WAITS "measured.waits"
#define KP_FACT_GUEST_WAITS "measured.guest-waits"
#define KP_FACT_GUEST_COUNTERS "measured.guest-counters" /* Their ids, between spaces. */
#define KP_FACT_HOLDERS "measured.lock-holders"
#define KP_FACT_EXITS "measured.exits"
#define KP_FACT_FAILED_POLLS "measured.failed-polls"
#define KP_FACT_COST "measured.cost"
#define KP_COST_SHARED "shared" /* Its value, if other VMs were recorded too. */
#define KP_FACT_BPF_COST "measured.bpf-cost"
#define KP_FACT_EXITS_ISA "host.isa"
#define KP_FACT_IO "measured.io"
#define KP_IO_TIMED "timed, with sampled stacks"
#define KP_FACT_NET "measured.net"
#define KP_FACT_DISCARDS "measured.discards" /* The host's, and its zero writes. */
/* QEMU's counts are one total for the whole recording. Without this, they are by the second. */
#define KP_FACT_QEMU_IO "measured.qemu-io"

/* Each chunk's stacks were fitted to its counters as it was recorded. */
#define KP_FACT_SUMS "measured.sums"
/* Its time without a CPU was written as events. Otherwise loading makes them from the budget. */
#define KP_FACT_QUEUE "measured.queue"

/* Of the disks, numbered from 0: "disk.0.name", "disk.0.image" and so on. */
#define KP_FACT_DISK_FORMAT "disk.%u.%s"
/* A thread's name holds so many bytes of an iothread's id. Among those with ids as long or longer,
 * the "iothread-rank" of "2/3" is the second of three to start. */
#define KP_IOTHREAD_ID_ROOM 12
#define KP_IOTHREAD_MAPPED "several" /* Its "iothread", if its queues are spread over more. */
#define KP_BACKEND_LUN "lun"         /* Two values of its "backend", as libvirt spells them. */
#define KP_BACKEND_VHOST_USER "vhostuser"
#define KP_PROXMOX_SINGLE_SCSI "virtio-scsi-single" /* Its "controller", if it has its own. */
#define KP_GUEST_SIDE_COUNTED "counted" /* Its "guest", if the guest's requests were timed. */

/* Of the network interfaces, numbered from 0: "nic.0.name", "nic.0.tap" and so on. */
#define KP_FACT_NIC_FORMAT "nic.%u.%s"
#define KP_NIC_GUEST_COUNTERS "guest-counters"  /* Their ids, between spaces. */
#define KP_NIC_GUEST_LACKS "guest-offloads-off" /* As ethtool names them, between spaces. */
#define KP_NIC_GUEST_QUEUES "guest-queues"      /* How many it uses. */
#define KP_NIC_BY_VHOST "vhost"                 /* Three values of its "backend". */
#define KP_NIC_BY_QEMU "qemu"
#define KP_NIC_BY_USER "user"

/* Of the cgroups that limit the VM, innermost first: "cgroup.0.path", "cgroup.0.cpu.max"... */
#define KP_FACT_CGROUP_FORMAT "cgroup.%u.%s"

/* The name of another VM that took CPUs from this one, by its QEMU's PID. */
#define KP_FACT_NEIGHBOUR_FORMAT "neighbour.%" G_GUINT64_FORMAT

/* What remedies must know of the VM and its host; absent where it is unknown or doesn't apply. */
#define KP_FACT_LIBVIRT "target.libvirt" /* The URI. */
#define KP_FACT_AFFINITY "vm.affinity"   /* Proxmox's option of that name. */
#define KP_FACT_PINNING "vm.pinning"
#define KP_FACT_HUGE_PAGES "vm.huge_pages_kib"
#define KP_FACT_PREALLOCATED "vm.preallocated"
#define KP_FACT_SWAPPED "vm.swapped_kib"
#define KP_FACT_KVMCLOCK "vm.kvmclock"
#define KP_FACT_SHARED_RAM "vm.shared_memory"
#define KP_FACT_MEMORY "vm.memory_kib"
#define KP_FACT_BALLOONED "vm.ballooned_kib" /* What the balloon leaves to the guest. */
#define KP_FACT_CPU_PM "vm.cpu-pm"
#define KP_FACT_IRQCHIP "vm.kernel-irqchip"
#define KP_FACT_HYPERV "vm.hyperv" /* Its enlightenments; only if it looks meant for Windows. */
#define KP_FACT_ACCELERATOR "vm.accelerator"
#define KP_ACCELERATOR_KVM "kvm"
#define KP_ACCELERATOR_TCG "tcg"
#define KP_ACCELERATOR_FALLBACK "tcg-fallback" /* It asked for KVM. */
#define KP_ACCELERATOR_FOREIGN "tcg-foreign"   /* It is of another architecture. */
#define KP_FACT_HOST_CPUS "host.cpus"
#define KP_FACT_SHARED_CPUS "host.shared_cpus" /* Those that are set aside for nobody. */
#define KP_FACT_CGROUPS "host.cgroups"         /* Their version. */
#define KP_FACT_APIC_ASSIST "host.apicv"
#define KP_FACT_HALT_POLL "host.halt_poll_ns"
#define KP_FACT_KSM "host.ksm" /* 1 while it merges pages. */
#define KP_FACT_THP "host.transparent_hugepage"
#define KP_FACT_SHARED_THP "host.shmem_hugepage"

/* How KP_FACT_PAUSED starts for the two causes that an administrator can undo. */
#define KP_PAUSED_BY_USER "a user suspended it"
#define KP_PAUSED_TO_START "it was still starting"
#define KP_PAUSED_BY_SIGNAL "a signal or a debugger stopped its process"
#define KP_PAUSED_BY_DISK "a disk had an I/O error"

/* The gap of a recording that could sample only QEMU's own code. */
#define KP_GAP_PERMISSION "permission"

/* The guest's requests were counted over less time than the host's. */
#define KP_GAP_GUEST_AGENT "guest-agent"
#define KP_GAP_GUEST_IO_PARTIAL "io-guest-partial"

#define KP_STARTED_FORMAT "%FT%T%:z"

#define KP_ENDED_BY_DURATION "duration"
#define KP_ENDED_BY_SIGNAL "signal"
#define KP_ENDED_BY_VM "vm-stopped"
#define KP_ENDED_BY_DISK "disk-full"
