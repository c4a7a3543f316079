/* What the BPF programs, their loader and the guest reader pass to each other. */
#pragma once

#include <linux/types.h>

#include "src/profile/disk-op.h"
#include "src/profile/net-way.h"

#define KP_PAGE_SIZE 4096ull
#define KP_COMM_SIZE 16
#define KP_MAX_VCPU_IDS 4096

/* Of guest memory, in one answer to the reader. */
#define KP_MAX_READ_SIZE (256 * KP_PAGE_SIZE)

/* Where every x86-64 Linux maps its own code and its modules. */
#define KP_KERNEL_MAP_GVA 0xffffffff80000000ull

/* Above all of a program's addresses, even with five levels of page tables. */
#define KP_USER_END_GVA (1ull << 56)

#define KP_GOLDEN_RATIO 0x61c8864680b583ebull

/* A top-level page table's guest-physical address, with the number of levels in its low bits. */
typedef __u64 KpPaging;

#define KP_PAGING_LEVELS_MASK 7ull
#define KP_PTE_ADDRESS_MASK 0x000ffffffffff000ull
#define KP_PTE_PRESENT 0x01ull
#define KP_PTE_HUGE 0x80ull
#define KP_PTE_INDEX_BITS 9
#define KP_PAGE_SHIFT 12

/* A vCPU's mode and its page tables: a KpPaging with these flags. The tables are 0 unless they are
 * those of 64-bit mode, and all is 0 if nothing is known. */
typedef __u64 KpContext;

enum {
  KP_CONTEXT_KERNEL = 1 << 3,
  KP_CONTEXT_USER = 1 << 4,
  KP_CONTEXT_BY_HALF = 1 << 5, /* The mode is the kernel's in the upper half of the addresses. */
  KP_CONTEXT_STALE = 1 << 6,   /* It has had these tables, but may have others now. */
};

/* Returns: @context with the mode of the code at @ip. */
static inline KpContext
kp_context_at (KpContext context, __u64 ip)
{
  if (!(context & KP_CONTEXT_BY_HALF))
    return context;
  return context | ((__s64) ip < 0 ? KP_CONTEXT_KERNEL : KP_CONTEXT_USER);
}

static inline KpPaging
kp_context_get_paging (KpContext context)
{
  return context & (KP_PTE_ADDRESS_MASK | KP_PAGING_LEVELS_MASK);
}

/* What KVM knows about the system that a guest has booted. A reboot clears both, and KASLR gives
 * them new values. */
typedef struct {
  __u64 syscall_entry_gva; /* The LSTAR register. */
  __u64 wall_clock_gpa;    /* A variable in the kernel's binary, if it uses kvmclock. */
} KpBootMarks;

/* The verifier takes a pointer to a struct with no tag for a pointer to the program's context. */
typedef struct _KpSlot {
  __u64 gpa;
  __u64 size; /* 0 if there is no such slot. */
  __u64 hva;
} KpSlot;

/* How the host's kernel maps its RAM. */
typedef struct {
  __u64 direct_map;
  __u64 address_mask; /* Of a physical address, without the bits that ask for encryption. */
  __u64 n_levels;
} KpHostPaging;

/* Asks BPF to fill that in, from two of the kernel's variables, and to try it on a known word. */
typedef struct {
  __u64 direct_map_variable;
  __u64 address_mask_variable; /* 0 if the kernel has none. */
  __u64 word_hva;
  __u64 word;
  __u64 is_known;
} KpHostPagingQuery;

/* A VM that is being recorded. */
typedef struct {
  __u64 kvm; /* Its struct kvm, in the host's kernel. */
  __u64 mm;
  __u32 slot;         /* Its index in the maps that have an element for each VM. */
  __u32 isa;          /* KpIsa */
  __u8 is_opaque;     /* Leave its registers and memory alone. */
  __u8 always_search; /* Copy what the search needs, even where RSP is known. */
  __u8 with_programs;
} KpProbedVm;

#define KP_VCPU_TABLE_BITS 10

/* One VM's struct kvm_vcpu pointers, hashed by their threads. */
typedef struct {
  __u64 vcpus[1 << KP_VCPU_TABLE_BITS];
} KpVcpuTable;

#define KP_MAX_GUEST_DISKS 64
#define KP_MAX_WAITER_RULES 16 /* The first stays empty, and is for every other bio. */

/* One of a guest's disks. A request that the device has holds a tag of one of its queues. */
typedef struct {
  __u64 queue_gva; /* Its request_queue; the disks of one SCSI controller share their tags. */
  __u64 tags_gva;  /* A pointer for each hardware queue. */
  __u64 stats_gva; /* Its KpDiskStats, to be added to a CPU's base. */
  __u64 n_queues;  /* 0 if there is no such disk. */
} KpBlockDisk;

#define KP_SECTOR_SHIFT 9
#define KP_N_STAT_GROUPS 4

/* What a Linux has counted of a disk's requests that have ended, as it lies in its memory. */
typedef struct {
  __u64 time_ns[KP_N_STAT_GROUPS];
  __u64 sectors[KP_N_STAT_GROUPS];
  __u64 count[KP_N_STAT_GROUPS];
} KpDiskStats;

/* Returns: @op's index in those. */
static inline unsigned int
kp_get_stat_group (KpDiskOp op)
{
  return op == KP_DISK_READ ? 0 : op == KP_DISK_DISCARD ? 2 : op == KP_DISK_FLUSH ? 3 : 1;
}

#define KP_MAX_SEEN_REQUESTS 256

typedef struct {
  __u64 start_ns; /* On the guest's clock. */
  __u32 size;
  __u32 op; /* KpDiskOp */
} KpSeenRequest;

/* One disk, just before an interrupt. What has changed by the next one, that one has ended. */
typedef struct {
  __u64 queue_gva;
  __u64 serial; /* Of the interrupt. */
  __u32 stride; /* How many interrupts it stands for; 0 if it only follows one that does. */
  __u32 n_requests;
  KpDiskStats ended;
  KpSeenRequest requests[KP_MAX_SEEN_REQUESTS]; /* Only @n_requests of these are sent. */
} KpQueueSight;

typedef enum {
  KP_PRIVATE_IS_UNKNOWN, /* It may be a buffer_head, as for a journal or metadata. */
  KP_PRIVATE_IS_TASK,
  KP_PRIVATE_HAS_TASK,
  KP_PRIVATE_IS_COMPLETION,
  KP_PRIVATE_IS_WAIT_QUEUE,
  KP_BIO_IS_WRAPPED, /* Its first bi_end_io and bi_private lie just ahead of it, as for btrfs. */
  KP_PRIVATE_HAS_PARENT, /* The bio from which this one was split. */
  KP_BIO_IS_CLONE,       /* What lies just ahead of it points to its original. */
} KpBioPrivate;

/* Who waits for a bio that ends in the function at @end_io_gva. */
typedef struct {
  __u64 end_io_gva;
  __u32 kind;      /* KpBioPrivate */
  __u32 offset;    /* Of the task or the parent, in what bi_private points to. */
  __u32 is_waited; /* That of a bool, if the task is there even when it doesn't wait; else 0. */
} KpWaiterRule;

/* A hash table of wait queues. */
typedef struct _KpWaitTable {
  __u64 lists_gva; /* The first queue's list. */
  __u64 alias_gva; /* The same, in the direct map. */
  __u32 link;      /* Offsets in an entry. */
  __u32 task;
} KpWaitTable;

/* How to find a disk's requests. Here and in the next two, a __u32 named after a member is its
 * offset. */
typedef struct {
  __u64 cpu_bases_gva; /* By the guest's own numbers. */
  __u32 n_cpus;
  __u32 n_disks; /* 0 unless all else here is known. */
  __u32 tags_bitmap, is_bitmap_apart, tags_requests, tags_reserved;
  __u32 bitmap_words, bitmap_n_words, bitmap_shift;
  __u32 word_size, word_set, word_cleared;
  __u32 request_queue, request_state, request_flags, request_sector, request_size, request_start;
  KpBlockDisk disks[KP_MAX_GUEST_DISKS];
} KpBlockLayout;

/* How to find the task behind a request. */
typedef struct {
  __u64 pages_gva; /* 0 unless all that follows is known. */
  __u32 request_bio, request_hctx, request_ctx, ctx_cpu;
  __u32 hctx_flushes, flushes_lists, request_flush_link;
  __u32 bio_next, bio_flags, bio_end_io, bio_private, bio_vectors, bio_size, bio_index, bio_done;
  __u32 completion_waiters, waiter_link;
  __u32 task_sp, task_on_cpu, task_flags, task_files, files_table, table_size, table_files;
  __u32 file_mapping, file_mode;
  __u32 page_size, page_mapping, page_index, page_head, page_private;
  __u32 buffer_page, buffer_device, buffer_block;
  __u32 anon_vma_tree, chain_node, vma_mm, vma_start, vma_index, mm_table, mm_owner;
  __u32 wait_queue_size, wait_queue_list;
  __u64 writeback_flag, swap_flags; /* In page.flags. */
  KpWaitTable page_waiters, bit_waiters;
  KpWaiterRule waiters[KP_MAX_WAITER_RULES];
} KpSubmitterLayout;

#define KP_N_STAMP_PARTS 5

/* How to find a task's program. A file's cache is its address_space. */
typedef struct {
  /* A per-CPU pointer to the registers that the current interrupt has saved. */
  __u64 interrupted;
  __u64 timer_entry_gva; /* The code that a CPU runs first for its timer. */

  /* Of the program's registers, below the top of its task's stack; 0 unless all is known. */
  __u32 saved_depth;

  __u32 task_flags, task_mm, task_fs_base;
  __u32 task_cgroups, cgroups_unified, cgroup_node, node_id; /* 0 without cgroups. */
  __u32 mm_id, mm_table, mm_areas, mm_code_pages, mm_code_end, mm_first_sp, mm_file;
  __u32 mm_vdso, mm_vdso_image;
  __u32 area_start, area_end, area_mm, area_flags, area_first_page, area_file;
  __u32 area_node, area_next; /* 0 since Linux 6.1. */
  __u32 file_mode, file_cache, file_path;
  __u32 file_overlay_path; /* 0 where the usual one is the overlay's. */
  __u32 cache_inode, inode_stamp[KP_N_STAMP_PARTS];
} KpProgramLayout;

/* How to find what a vCPU is running. The reader derives this from the guest's own tables, so it
 * is no more trusted than they are. */
typedef struct {
  __u64 syscall_entry_gva; /* The boot for which it holds. */
  KpPaging paging;         /* 0 until the kernel has been found. */
  __u64 direct_map_gva;    /* 0 if it isn't known. */
  __u64 direct_map_size;

  /* Per-CPU variables, to be added to a CPU's base. */
  __u64 current_task;
  __u64 chosen_task; /* The scheduler's, which is ahead of the other during a context switch. */
  __u64 irq_stack_top;
  __u64 irq_stack_state; /* A byte, which is @irq_stack_unused unless that stack is in use. */
  __u32 irq_stack_unused;

  __u32 stack_size;

  /* Offsets in a task_struct. */
  __u32 task_stack;
  __u32 task_leader;
  __u32 task_comm;
  __u32 task_tgid;
  __u32 has_tasks; /* The variables and offsets above are all known. */

  KpBlockLayout block;
  KpSubmitterLayout submitter;
  KpProgramLayout program;

  __u64 cpu_bases[KP_MAX_VCPU_IDS]; /* By vCPU id, which is the APIC id; 0 for none. */
} KpGuestLayout;

/* The argument and the result of the programs that the loader runs itself. */
typedef struct {
  __u64 argument;
  KpProbedVm vm;
  KpSlot slot;
  KpBootMarks marks;
} KpQuery;

enum {
  KP_SNAPSHOT_HAS_IP = 1 << 0,
  KP_SNAPSHOT_HAS_SP = 1 << 1,
  KP_SNAPSHOT_NESTED = 1 << 2,    /* The guest was running a guest of its own. */
  KP_SNAPSHOT_OPAQUE = 1 << 3,    /* Its state is encrypted. */
  KP_SNAPSHOT_OFF_DUTY = 1 << 4,  /* The thread was not handling an exit. */
  KP_SNAPSHOT_SUBMITTER = 1 << 5, /* Not of a vCPU, but of the task behind a disk request. */

  /* No task was found, and the request is of this kind. */
  KP_SNAPSHOT_WRITEBACK = 1 << 6,
  KP_SNAPSHOT_READAHEAD = 1 << 7,
  KP_SNAPSHOT_SWAP = 1 << 8,
  KP_SNAPSHOT_METADATA = 1 << 9,

  KP_SNAPSHOT_AWAITS_TIMER = 1 << 10, /* If it is of user mode, one of the next kind may follow. */
  KP_SNAPSHOT_TIMER = 1 << 11,        /* Only of a program, which the guest's timer interrupted. */

  /* Of a tick that is the host's time, even if the kernel has marked it as the guest's. */
  KP_SNAPSHOT_HOST_INTERRUPT = 1 << 12, /* It came during the work for another interrupt. */
  KP_SNAPSHOT_DUE_IN_EXIT = 1 << 13,    /* It fell due while KVM had interrupts off. */

  KP_SNAPSHOT_PACKETS = 1 << 14, /* It is a KpPacketSight, and has no other flag. */
};

#define KP_SNAPSHOT_N_REGISTERS 16
#define KP_SNAPSHOT_PIECE_SIZE 2048ull
#define KP_SNAPSHOT_MAX_PIECES 26

typedef struct {
  __u64 stack_top;         /* 0 if the task is not known. */
  char comm[KP_COMM_SIZE]; /* Of its process. */
  __u64 pid;               /* Likewise. */
  __u64 gva;
} KpSnapshotTask;

typedef struct {
  __u64 cache_gva; /* 0 if there is no file. */
  __u64 stamp;
  __u64 mount_gva; /* Its vfsmount. */
  __u64 dentry_gva;
} KpGuestFile;

typedef struct {
  __u64 start_gva;
  __u64 end_gva;
  __u64 first_page; /* Of the file. */
  KpGuestFile file;
} KpCodeMapping;

#define KP_MAX_CENSUS_MAPPINGS 128

typedef enum {
  KP_PROGRAM_NONE, /* The task is the kernel's own, or programs are not being read. */
  KP_PROGRAM_GONE, /* It is ending, or starting another. */

  /* From here on, it is known which program it is. */
  KP_PROGRAM_NO_STACK,
  KP_PROGRAM_NO_REGISTERS,

  /* And from here on, there are registers and a stack. */
  KP_PROGRAM_LAST_SAVED, /* Without RSP: they hold only if the kernel is past its entry code. */
  KP_PROGRAM_IN_KERNEL,
  KP_PROGRAM_IN_USER,
} KpProgramState;

/* The words of a pt_regs. */
#define KP_SAVED_IP 16
#define KP_SAVED_CS 17
#define KP_SAVED_SP 19
#define KP_N_SAVED_WORDS 21

#define KP_USER_PRIVILEGE 3 /* In CS. */

/* What a context switch leaves on the stack: six registers, RBP last, and where to go on. */
#define KP_SWITCH_FRAME_BP 40
#define KP_SWITCH_FRAME_IP 48
#define KP_SWITCH_FRAME_SIZE 56

typedef struct {
  __u64 task_gva; /* Which of the snapshot's tasks it is of. */
  __u32 state;    /* KpProgramState */
  __u32 n_mappings;
  __u64 census_end_gva; /* The mappings are all that lie below it; 0 if none were looked for. */
  __u64 taken_ns;
  __u64 mm_gva;
  __u64 mm_id; /* Never used again within a boot. */
  __u64 n_code_pages;
  __u64 first_sp;
  __u64 vdso_gva, vdso_image_gva;
  __u64 cgroup_gva, cgroup_id; /* Of its kernfs_node. */
  KpGuestFile file;
  __u64 n_unsaved; /* So many of the first words are still in the CPU; IP and SP always hold. */
  __u64 saved[KP_N_SAVED_WORDS];
} KpSnapshotProgram;

#define KP_N_NOTES 256

/* What BPF remembers of one VM's programs. Both are hashed, and the later of two wins. */
typedef struct {
  __u64 censuses[KP_N_NOTES];
  __u64 awaited_tasks[KP_N_NOTES];
} KpProgramNotes;

/* One vCPU at one moment. Pieces of its stacks follow it, each a KpSnapshotPiece and its bytes, and
 * then its program's mappings. */
typedef struct {
  __u32 size; /* With all that follows. */
  __u32 flags;
  __u32 vcpu_id;
  __u32 isa;
  __u32 exit_code;
  __u32 stack_size;
  KpBootMarks marks;
  KpContext context;
  union {
    __u64 host_ip;       /* With KP_SNAPSHOT_HOST_INTERRUPT. */
    __u32 due_exit_code; /* With KP_SNAPSHOT_DUE_IN_EXIT. */
  };
  __u64 ip;
  __u64 registers[KP_SNAPSHOT_N_REGISTERS];
  __u64 irq_stack_top; /* 0 unless that stack is in use. */
  KpSnapshotTask task;
  KpSnapshotTask next_task; /* Only while the CPU is switching to it. */
  KpSnapshotProgram program;
} KpSnapshotHeader;

typedef struct {
  __u64 gva;
  __u64 size;
} KpSnapshotPiece;

#define KP_SNAPSHOT_MAX_SIZE                                                                       \
  (sizeof (KpSnapshotHeader) +                                                                     \
   KP_SNAPSHOT_MAX_PIECES * (sizeof (KpSnapshotPiece) + KP_SNAPSHOT_PIECE_SIZE))

#define KP_N_RECENT_FILE_USERS 2

/* The tasks that were last found behind a guest's disk requests. Nobody may be waiting for the
 * next one that they make. */
typedef struct {
  __u64 readers[KP_N_RECENT_FILE_USERS];
  __u64 writers[KP_N_RECENT_FILE_USERS];
  __u64 swapper_gva; /* It waited for a page from swap, */
  __u64 swap_slot;   /* which lay there. */
  __u64 reclaimers[2];
} KpRecentTasks;

/* One of virtio's split rings. */
typedef struct {
  __u64 descriptors_gpa;
  __u64 available_gpa;
  __u64 used_gpa;
  __u64 size; /* 0 if it isn't known, or is packed. */
} KpVirtRing;

#define KP_RING_INDEX 2 /* Of 16 bits, in each of the last two parts. */

typedef struct _KpMovedQueue {
  KpVirtRing rings[KP_N_WAYS];

  /* Where in the host's kernel vhost counts the buffers that it has taken; 0 for QEMU. */
  __u64 taken_addresses[KP_N_WAYS];
  __u64 mac;
  __u32 header_size;
  __u16 last_used[KP_N_WAYS]; /* At the last tick. */
} KpMovedQueue;

#define KP_MAX_MOVED_QUEUES 8

/* A thread that moves packets, and its queues. */
typedef struct {
  __u32 n_queues;
  __u32 chosen; /* These two are BPF's own. */
  __u32 weights;
  KpMovedQueue queues[KP_MAX_MOVED_QUEUES];
} KpMover;

/* Ethernet with a VLAN, IPv6, and TCP up to the size of its header. */
#define KP_PACKET_HEADERS_SIZE 72

typedef struct _KpSeenPacket {
  __u16 n_in_hand; /* Of the ring's buffers. */
  __u16 n_moved;   /* Since the last tick. */
  __u32 is_found;
  __u8 headers[KP_PACKET_HEADERS_SIZE];
} KpSeenPacket;

/* What such a thread was working on at a tick. It begins as a snapshot does. */
typedef struct {
  __u32 size;
  __u32 flags;
  __u64 taken_ns;
  __u64 ring_gpa; /* Tells its queue from others. */
  KpSeenPacket packets[KP_N_WAYS];
} KpPacketSight;
