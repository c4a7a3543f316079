/* A UEFI program. It keeps one of the firmware's modules busy until a letter comes on the serial
 * line, and then starts the system: "b" for busy, or "i" for idle. It tells the debug port where
 * the firmware says that its modules are, and where it puts each page table. Under
 * bare-firmware.s it starts the busy system at once. */
#include "system.h"

#define PAGE_SIZE 4096ull
#define LARGE_PAGE_SIZE (512 * PAGE_SIZE)
#define N_ENTRIES 512
#define ADDRESS_MASK 0x000ffffffffff000ull
#define KERNEL_PAGE 0x3
#define USER_PAGE 0x7
#define LARGE_PAGE 0x80
#define SELF_ENTRY 0x1ed

/* The firmware leaves this memory free, and is never returned to. */
#define FIRST_FREE_PAGE 0x1aa000
#define KERNEL_COPY 0x400000

#define DEBUG_PORT 0xe9
#define SERIAL_PORT 0x3f8
#define SERIAL_STATUS_PORT 0x3fd
#define PIC_MASK_PORT 0x21

/* Places in UEFI's tables, in words. */
#define BOOT_SERVICES 12
#define HANDLE_PROTOCOL 19
#define LOCATE_HANDLE_BUFFER 39
#define CALCULATE_CRC32 43
#define IMAGE_BASE 8
#define IMAGE_SIZE 9
#define BY_PROTOCOL 2

/* And in a PE header, in bytes. */
#define HEADER_POINTER 0x3c
#define MAGIC 24
#define ENTRY_POINT 40
#define BASE_64_BIT 48
#define BASE_32_BIT 52
#define SIZE 80
#define MAGIC_64_BIT 0x20b

/* Each is linked so that the file is just what lies in memory. */
#define EMBED(name, file)                                                                          \
  __asm__(".section .rdata, \"dr\"; .balign 8; " #name ": .incbin \"" file "\"; .text");           \
  extern const char name[]

EMBED (kernel, "kernel.exe");
EMBED (driver, "burner.sys");
EMBED (first_program, "one.exe");
EMBED (second_program, "two.exe");
EMBED (library, "library.dll");
EMBED (old_library, "old.dll");

typedef uint64_t (*Service) (uint64_t, const void *, void *, void *, void *);

typedef struct {
  uint64_t base, size, entry;
} Layout;

void loader_start (void *image, uint64_t **system_table);

static uint64_t next_free_page = FIRST_FREE_PAGE;

static uint8_t
read_port (uint16_t port)
{
  uint8_t value;

  __asm__ volatile("inb %1, %0" : "=a"(value) : "d"(port));
  return value;
}

static void
tell (const char *label, uint64_t number)
{
  int shift = 60;

  while (*label != '\0')
    write_port (DEBUG_PORT, *label++);
  write_port (DEBUG_PORT, ' ');
  while (shift > 0 && number >> shift == 0)
    shift -= 4;
  for (; shift >= 0; shift -= 4)
    write_port (DEBUG_PORT, "0123456789abcdef"[number >> shift & 15]);
  write_port (DEBUG_PORT, '\n');
}

static void
list_modules (const Service *services)
{
  static const uint32_t loaded_image[] = { 0x5b1b31a1, 0x11d29562, 0xa0003f8e, 0x3b7269c9 };
  uint64_t n_handles, *handles, *image;

  services[LOCATE_HANDLE_BUFFER](BY_PROTOCOL, loaded_image, 0, &n_handles, &handles);
  for (uint64_t i = 0; i < n_handles; i++) {
    services[HANDLE_PROTOCOL](handles[i], loaded_image, &image, 0, 0);
    if ((uint64_t) services[CALCULATE_CRC32] - image[IMAGE_BASE] < image[IMAGE_SIZE])
      tell ("busy", image[IMAGE_BASE]);
    if ((uint64_t) list_modules - image[IMAGE_BASE] < image[IMAGE_SIZE])
      tell ("loader", image[IMAGE_BASE]);
    tell ("module", image[IMAGE_BASE]);
  }
}

static uint8_t
keep_firmware_busy (const Service *services)
{
  uint32_t crc;

  while (!(read_port (SERIAL_STATUS_PORT) & 1))
    services[CALCULATE_CRC32](KERNEL_COPY, (void *) LARGE_PAGE_SIZE, &crc, 0, 0);
  return read_port (SERIAL_PORT);
}

static void
copy (uint64_t to, const char *from, uint64_t size)
{
  __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

static uint64_t *
take_page (void)
{
  volatile uint64_t *page = (uint64_t *) next_free_page;

  next_free_page += PAGE_SIZE;
  for (int i = 0; i < N_ENTRIES; i++)
    page[i] = 0;
  return (uint64_t *) page;
}

/* Returns: the entry for @address at @level, where 1 is that of small pages. */
static uint64_t *
find_entry (uint64_t *table, uint64_t address, int level)
{
  for (int at = 4;; at--) {
    uint64_t *entry = &table[(address >> (3 + 9 * at)) % N_ENTRIES];

    if (at == level)
      return entry;
    if (*entry == 0)
      *entry = (uint64_t) take_page () | USER_PAGE;
    table = (uint64_t *) (*entry & ADDRESS_MASK);
  }
}

static Layout
read_layout (const char *file)
{
  const char *header = file + *(const uint32_t *) (file + HEADER_POINTER);
  const uint64_t base = *(const uint16_t *) (header + MAGIC) == MAGIC_64_BIT
                            ? *(const uint64_t *) (header + BASE_64_BIT)
                            : *(const uint32_t *) (header + BASE_32_BIT);

  return (Layout){ base, *(const uint32_t *) (header + SIZE),
                   base + *(const uint32_t *) (header + ENTRY_POINT) };
}

/* Returns: where it starts. */
static uint64_t
map_file (uint64_t *table, const char *file, uint64_t flags)
{
  const Layout layout = read_layout (file);

  for (uint64_t at = 0; at < layout.size; at += PAGE_SIZE) {
    const uint64_t page = (uint64_t) take_page ();

    copy (page, file + at, PAGE_SIZE);
    *find_entry (table, layout.base + at, 1) = page | flags;
  }
  return layout.entry;
}

static uint64_t *
copy_half (const uint64_t *table, int first_entry)
{
  uint64_t *other = take_page ();

  copy ((uint64_t) (other + first_entry), (const char *) (table + first_entry), PAGE_SIZE / 2);
  return other;
}

static void
make_processes (Plan *plan, const uint64_t *system)
{
  const Layout layout = read_layout (kernel);
  const uint64_t entry_code = layout.size - PAGE_SIZE;
  uint64_t *tables[2], *shadow;

  for (int i = 0; i < 2; i++) {
    tables[i] = copy_half (system, N_ENTRIES / 2);
    plan->kernel_tables[i] = plan->user_tables[i] = (uint64_t) tables[i];
    plan->programs[i] = map_file (tables[i], i == 0 ? first_program : second_program, USER_PAGE);
    plan->library = map_file (tables[i], library, USER_PAGE);
    *find_entry (tables[i], USER_STACK, 1) = (uint64_t) take_page () | USER_PAGE;
  }
  plan->old_library = map_file (tables[1], old_library, USER_PAGE);

  shadow = copy_half (tables[0], 0);
  *find_entry (shadow, layout.base + entry_code, 1) = (KERNEL_COPY + entry_code) | KERNEL_PAGE;
  plan->user_tables[0] = (uint64_t) shadow;
}

static void
start_system (int is_idle)
{
  const Layout layout = read_layout (kernel);
  uint64_t *system = take_page (), *firmware;
  Plan plan = { .system_table = (uint64_t) system, .is_idle = is_idle };

  copy (KERNEL_COPY, kernel, layout.size);
  *find_entry (system, layout.base, 2) = KERNEL_COPY | LARGE_PAGE | KERNEL_PAGE;
  plan.driver = (void (*) (void)) map_file (system, driver, KERNEL_PAGE);
  *find_entry (system, read_layout (driver).base + PAGE_SIZE, 1) = 0;
  make_processes (&plan, system);
  system[SELF_ENTRY] = (uint64_t) system | KERNEL_PAGE;
  tell ("system", plan.system_table);
  tell ("one", plan.kernel_tables[0]);
  tell ("shadow", plan.user_tables[0]);
  tell ("two", plan.kernel_tables[1]);

  __asm__("mov %%cr3, %0" : "=r"(firmware));
  system[0] = firmware[0];
  write_port (PIC_MASK_PORT, 0xff);
  __asm__ volatile("mov %0, %%cr3" : : "r"(system) : "memory");
  ((void (*) (const Plan *)) layout.entry) (&plan);
}

void
loader_start (void *image, uint64_t **system_table)
{
  const Service *services;

  if (system_table == 0)
    start_system (0);
  services = (const Service *) system_table[BOOT_SERVICES];
  list_modules (services);
  /* The firmware's timer would read the serial line too. */
  __asm__ volatile("cli");
  tell ("ready", 0);
  start_system (keep_firmware_busy (services) == 'i');
}
