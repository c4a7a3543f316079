/* The RAM of a guest that runs one process, with all that leads to its code, for tests to spoil.
 * Its structures have only the members that kvmprof reads. */
#pragma once

#include "kvm/reader/linux/processes.h"

#define FAKE_DIRECT_MAP_GVA 0xffff888000000000
#define FAKE_AT(ram, member) (FAKE_DIRECT_MAP_GVA + ((guint8 *) &(ram)->member - (guint8 *) (ram)))

#define FAKE_N_FRAMES 4
#define FAKE_FAR_PAGE 100 /* Of the file; it needs a second level of the xarray. */
#define FAKE_AREA_SIZE (2 * KP_PAGE_SIZE)
#define FAKE_AREA_GVA(area) (0x400000 + (guint64) (area) *4 * KP_PAGE_SIZE)

/* In the order of their addresses, with a gap after each. */
typedef enum {
  FAKE_AREA_PROGRAM, /* It maps the file from its second page. */
  FAKE_AREA_DATA,
  FAKE_AREA_JIT,
  FAKE_AREA_VDSO,
  FAKE_N_AREAS,
} FakeAreaId;

typedef struct {
  guint64 start, end, mm, flags, first_page, file, next;
  struct {
    guint64 parent, right, left;
  } node;
} FakeArea;

typedef struct {
  _Alignas(256) guint64 parent;
  guint64 words[31]; /* Pivots, and then slots. */
} FakeMapleNode;

typedef struct {
  guint64 shift, slots[64];
} FakeBranch;

typedef struct {
  guint64 flags, head, cache, index;
} FakePage;

typedef struct {
  guint64 parent, name_gva, inode;
  char name[16];
} FakeDentry;

typedef struct {
  guint64 parent, point, root;
} FakeMount;

typedef struct {
  guint64 count, parent, name_gva, id;
  char name[16];
} FakeCgroup;

/* The file is /usr/bin/fake, where /usr is a mount. Its first page is in the first frame, the next
 * two are one folio, and its far page is in the last. */
typedef struct {
  struct {
    guint64 id, users, table, areas, n_code_pages, arguments, arguments_end;
  } mm;
  FakeArea areas[FAKE_N_AREAS];
  struct {
    guint64 mode, cache, mount, dentry, overlay_mount, overlay_dentry;
  } file;
  struct {
    guint64 inode, pages;
  } cache;
  struct {
    guint64 number, size, time;
  } inode;
  struct {
    guint64 bytes, size;
  } vdso;
  FakePage pages[FAKE_N_FRAMES];
  FakeDentry root, usr, usr_root, bin, fake;
  FakeMount root_mount, usr_mount;
  FakeCgroup cgroups[3]; /* From the root down to /fake.slice/fake.service. */
  char arguments[32];
  FakeBranch top_branch, branches[2];
  FakeMapleNode maple_root, maple_leaves[2];
  _Alignas(KP_PAGE_SIZE) guint8 frames[FAKE_N_FRAMES][KP_PAGE_SIZE];
  guint64 page_tables[2][512];
} FakeProcessRam;

typedef struct {
  FakeProcessRam ram;
  KpProgramLayout program;
  KpLookupLayout lookup;
  KpMemory *tables;
  guint n_reads;
  void (*after_frame_read) (FakeProcessRam *ram); /* (nullable) */
} FakeProcess;

/* As BPF would copy it, without a stack. */
typedef struct {
  KpSnapshotHeader header;
  KpCodeMapping mappings[FAKE_N_AREAS];
} FakeProcessSnapshot;

/* @has_list: its mappings are kept as before Linux 6.1. */
FakeProcess *fake_process_new (gboolean has_list);
void fake_process_free (FakeProcess *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (FakeProcess, fake_process_free)

/* Returns: (transfer full) */
KpKernelView *fake_process_view (FakeProcess *self);

/* @n_census_steps: how far its census gets; 0 for none. */
FakeProcessSnapshot fake_process_snapshot (FakeProcess *self, guint n_census_steps);
