#include "tests/unit/fake-process.h"

#include <elf.h>
#include <string.h>

#include "src/base/time.h"

#define AT(member) FAKE_AT (ram, member)
/* NOLINTNEXTLINE(bugprone-macro-parentheses): a member can have none. */
#define IN(part, member) (offsetof (FakeProcessRam, part.member) - offsetof (FakeProcessRam, part))

#define UPTODATE 8
#define XARRAY_INTERNAL 2
#define MAPLE_NODE(member, type) (AT (member) | (type) << KP_MAPLE_TYPE_SHIFT | 4)

static void
write_areas (FakeProcessRam *ram)
{
  for (guint i = 0; i < FAKE_N_AREAS; i++)
    ram->areas[i] = (FakeArea){ FAKE_AREA_GVA (i), FAKE_AREA_GVA (i) + FAKE_AREA_SIZE, AT (mm),
                                i != FAKE_AREA_DATA ? KP_AREA_EXECUTES : 0,
                                .next = i + 1 < FAKE_N_AREAS ? AT (areas[i + 1]) : 0 };
  ram->areas[FAKE_AREA_PROGRAM].file = ram->areas[FAKE_AREA_DATA].file = AT (file);
  ram->areas[FAKE_AREA_PROGRAM].first_page = 1;

  ram->areas[2].node.left = AT (areas[0].node);
  ram->areas[2].node.right = AT (areas[3].node);
  ram->areas[0].node.right = AT (areas[1].node);
}

/* Each leaf has two areas, and the gap below each. The second also has the gap at the top. */
static void
write_maple_tree (FakeProcessRam *ram)
{
  for (gsize i = 0; i < FAKE_N_AREAS; i++) {
    guint64 *pivots = ram->maple_leaves[i / 2].words + i % 2 * 2;

    pivots[0] = ram->areas[i].start - 1;
    pivots[1] = ram->areas[i].end - 1;
    pivots[1 + KP_MAPLE_PIVOTS] = AT (areas[i]);
  }
  ram->maple_root.words[0] = ram->areas[1].end - 1;
  for (guint i = 0; i < G_N_ELEMENTS (ram->maple_leaves); i++)
    ram->maple_root.words[KP_MAPLE_PIVOTS_WITH_GAPS + i] =
        MAPLE_NODE (maple_leaves[i], KP_MAPLE_LEAF);
}

static void
write_file (FakeProcessRam *ram)
{
  ram->file.cache = AT (cache);
  ram->file.mount = AT (usr_mount.root);
  ram->file.dentry = AT (fake);
  ram->cache.inode = AT (inode);
  ram->cache.pages = AT (top_branch) + XARRAY_INTERNAL;
  ram->inode.number = 12;
  ram->inode.size = (FAKE_FAR_PAGE + 1) * KP_PAGE_SIZE;

  ram->top_branch =
      (FakeBranch){ 6, { AT (branches[0]) + XARRAY_INTERNAL, AT (branches[1]) + XARRAY_INTERNAL } };
  ram->branches[0] = (FakeBranch){ 0, { AT (pages[0]), AT (pages[1]), 1 << 2 | XARRAY_INTERNAL } };
  ram->branches[1].slots[FAKE_FAR_PAGE % 64] = AT (pages[3]);
  ram->pages[0] = (FakePage){ UPTODATE, 0, AT (cache), 0 };
  ram->pages[1] = (FakePage){ UPTODATE, 0, AT (cache), 1 };
  ram->pages[2] = (FakePage){ 0, AT (pages[1]) | KP_PAGE_IS_TAIL };
  ram->pages[3] = (FakePage){ UPTODATE, 0, AT (cache), FAKE_FAR_PAGE };
  for (int i = 0; i < FAKE_N_FRAMES; i++)
    memset (ram->frames[i], 'a' + i, KP_PAGE_SIZE);
  memcpy (ram->frames[0], ELFMAG, SELFMAG);
}

static void
write_names (FakeProcessRam *ram)
{
  ram->root = (FakeDentry){ AT (root), AT (root.name), .name = "/" };
  ram->usr = (FakeDentry){ AT (root), AT (usr.name), .name = "usr" };
  ram->usr_root = (FakeDentry){ AT (usr_root), AT (usr_root.name), .name = "/" };
  ram->bin = (FakeDentry){ AT (usr_root), AT (bin.name), .name = "bin" };
  ram->fake = (FakeDentry){ AT (bin), AT (fake.name), AT (inode), "fake" };
  ram->root_mount = (FakeMount){ AT (root_mount), AT (root), AT (root) };
  ram->usr_mount = (FakeMount){ AT (root_mount), AT (usr), AT (usr_root) };
  ram->cgroups[0] = (FakeCgroup){ 1, 0, AT (cgroups[0].name), 1 };
  ram->cgroups[1] = (FakeCgroup){ 1, AT (cgroups[0]), AT (cgroups[1].name), 2, "fake.slice" };
  ram->cgroups[2] = (FakeCgroup){ 1, AT (cgroups[1]), AT (cgroups[2].name), 3, "fake.service" };
}

/* The process has the kernel's page tables, where all of the RAM is at address 0 too. */
static void
write_process (FakeProcessRam *ram)
{
  static const char arguments[] = "fake\0--secret";
  const guint64 entry = offsetof (FakeProcessRam, page_tables[1]) | KP_PTE_PRESENT;

  ram->page_tables[0][0] = ram->page_tables[0][FAKE_DIRECT_MAP_GVA >> 39 & 511] = entry;
  ram->page_tables[1][0] = KP_PTE_HUGE | KP_PTE_PRESENT;
  memcpy (ram->arguments, arguments, sizeof arguments);
  ram->mm.id = 77;
  ram->mm.users = 1;
  ram->mm.table = AT (page_tables[0]);
  ram->mm.n_code_pages = 6;
  ram->mm.arguments = offsetof (FakeProcessRam, arguments);
  ram->mm.arguments_end = ram->mm.arguments + sizeof arguments;
  ram->vdso.bytes = AT (frames[0]);
  ram->vdso.size = FAKE_AREA_SIZE;
}

static void
describe (FakeProcess *self)
{
  const FakeProcessRam *ram = &self->ram;

  self->program = (KpProgramLayout){
    .node_id = offsetof (FakeCgroup, id),
    .mm_id = IN (mm, id),
    .mm_table = IN (mm, table),
    .mm_areas = IN (mm, areas),
    .mm_code_pages = IN (mm, n_code_pages),
    .area_start = offsetof (FakeArea, start),
    .area_end = offsetof (FakeArea, end),
    .area_mm = offsetof (FakeArea, mm),
    .area_flags = offsetof (FakeArea, flags),
    .area_first_page = offsetof (FakeArea, first_page),
    .area_file = offsetof (FakeArea, file),
    .file_mode = IN (file, mode),
    .file_cache = IN (file, cache),
    .file_path = IN (file, mount),
    .file_overlay_path = IN (file, overlay_mount),
    .cache_inode = IN (cache, inode),
    .inode_stamp = { IN (inode, number), IN (inode, size), IN (inode, time) },
  };
  self->lookup = (KpLookupLayout){
    .pages_gva = AT (pages) - offsetof (FakeProcessRam, frames) / KP_PAGE_SIZE * sizeof (FakePage),
    .uptodate_flag = UPTODATE,
    .page_size = sizeof (FakePage),
    .page_cache = offsetof (FakePage, cache),
    .page_index = offsetof (FakePage, index),
    .page_head = offsetof (FakePage, head),
    .cache_pages = IN (cache, pages),
    .branch_shift = offsetof (FakeBranch, shift),
    .branch_slots = offsetof (FakeBranch, slots),
    .inode_size = IN (inode, size),
    .dentry_parent = offsetof (FakeDentry, parent),
    .dentry_name = offsetof (FakeDentry, name_gva),
    .dentry_inode = offsetof (FakeDentry, inode),
    .mount_public = offsetof (FakeMount, root),
    .mount_root = offsetof (FakeMount, root),
    .mount_parent = offsetof (FakeMount, parent),
    .mount_point = offsetof (FakeMount, point),
    .node_count = offsetof (FakeCgroup, count),
    .node_parent = offsetof (FakeCgroup, parent),
    .node_name = offsetof (FakeCgroup, name_gva),
    .mm_users = IN (mm, users),
    .mm_arguments = IN (mm, arguments),
    .mm_arguments_end = IN (mm, arguments_end),
    .image_bytes = IN (vdso, bytes),
    .image_size = IN (vdso, size),
  };
}

static gboolean
read_ram (gpointer data, guint64 gpa, void *buffer, gsize size)
{
  FakeProcess *self = data;

  self->n_reads++;
  if (gpa > sizeof self->ram || size > sizeof self->ram - gpa) {
    memset (buffer, 0, size);
    return FALSE;
  }
  memcpy (buffer, (const guint8 *) &self->ram + gpa, size);
  if (self->after_frame_read != NULL &&
      gpa - offsetof (FakeProcessRam, frames) < sizeof self->ram.frames)
    self->after_frame_read (&self->ram);
  return TRUE;
}

FakeProcess *
fake_process_new (gboolean has_list)
{
  FakeProcess *self = aligned_alloc (KP_PAGE_SIZE, sizeof *self);
  FakeProcessRam *ram = &self->ram;

  memset (self, 0, sizeof *self);
  write_areas (ram);
  write_maple_tree (ram);
  write_file (ram);
  write_names (ram);
  write_process (ram);
  describe (self);
  ram->mm.areas =
      has_list ? AT (areas[2].node) : MAPLE_NODE (maple_root, KP_MAPLE_BRANCH_WITH_GAPS);
  if (has_list) {
    self->program.area_node = offsetof (FakeArea, node);
    self->program.area_next = offsetof (FakeArea, next);
  }
  self->tables = kp_memory_new (&(KpMachine){ read_ram, .data = self });
  kp_memory_set_paging (self->tables, offsetof (FakeProcessRam, page_tables) | 4);
  return self;
}

void
fake_process_free (FakeProcess *self)
{
  kp_memory_free (self->tables);
  free (self);
}

KpKernelView *
fake_process_view (FakeProcess *self)
{
  return kp_kernel_view_new (self->tables, &self->program, &self->lookup);
}

FakeProcessSnapshot
fake_process_snapshot (FakeProcess *self, guint n_census_steps)
{
  const FakeProcessRam *ram = &self->ram;
  g_autoptr (KpMemory) memory = kp_memory_new_beside (self->tables);
  FakeProcessSnapshot snapshot = { .header.program = {
                                       .state = KP_PROGRAM_IN_USER,
                                       .taken_ns = kp_now_ns (),
                                       .mm_gva = AT (mm),
                                       .mm_id = ram->mm.id,
                                       .n_code_pages = ram->mm.n_code_pages,
                                       .vdso_gva = FAKE_AREA_GVA (FAKE_AREA_VDSO),
                                       .vdso_image_gva = AT (vdso),
                                       .cgroup_gva = AT (cgroups[2]),
                                       .cgroup_id = ram->cgroups[2].id,
                                   } };
  KpSnapshotProgram *program = &snapshot.header.program;
  KpMappingScan scan = { AT (mm), 0, KP_USER_END_GVA };
  KpScanStep step = KP_SCAN_GOES_ON;

  kp_peek_file (memory, &self->program, AT (file), &program->file);
  for (guint i = 0;
       i < n_census_steps && step != KP_SCAN_DONE && program->n_mappings < FAKE_N_AREAS; i++) {
    step = kp_scan_mappings (&scan, &self->program, memory);
    if (step == KP_SCAN_HAS_ONE)
      snapshot.mappings[program->n_mappings++] = scan.mapping;
  }
  program->census_end_gva = scan.next_gva;
  snapshot.header.size = sizeof snapshot.header + program->n_mappings * sizeof (KpCodeMapping);
  return snapshot;
}
