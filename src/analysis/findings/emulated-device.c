/* The guest drives hardware that QEMU must imitate, one exit for each register. */
#include "src/analysis/findings/rules.h"

#define LEAST_PERCENT 10
#define MAX_RANGES 4
#define MAX_DRIVERS 6

typedef struct {
  const char *name;
  struct {
    guint64 first, last;
  } ports[MAX_RANGES];
  const char *drivers[MAX_DRIVERS]; /* Guest modules, for devices without fixed ports. */
  KpVmChangeKind cure;
  const char *trade_off;
} Device;

static const Device devices[] = {
  { "serial port",
    { { 0x3f8, 0x3ff }, { 0x2f8, 0x2ff }, { 0x3e8, 0x3ef }, { 0x2e8, 0x2ef } },
    { NULL },
    KP_CHANGE_QUIET_CONSOLE,
    "A virtio console misses the first messages of a boot." },
  { "IDE or SATA controller",
    { { 0x1f0, 0x1f7 }, { 0x170, 0x177 }, { 0x3f6, 0x3f6 }, { 0x376, 0x376 } },
    { "libata", "ata_piix", "ahci", "libahci" },
    KP_CHANGE_VIRTIO_DISK,
    "The guest needs the virtio driver to boot, and the disk's name changes." },
  { "network card",
    { { 0 } },
    { "e1000", "e1000e", "8139cp", "ne2k_pci", "pcnet32" },
    KP_CHANGE_VIRTIO_NETWORK,
    "The guest needs the virtio driver, and sees a new interface." },
  { "VGA card",
    { { 0x3b0, 0x3df }, { 0x1ce, 0x1cf } },
    { "cirrus", "bochs", "bochs_drm" },
    KP_CHANGE_VIRTIO_DISPLAY,
    "The guest needs the virtio GPU driver." },
};

static gboolean
is_device (const KpExitPlace *place, gconstpointer data)
{
  const Device *device = data;
  const char *module = place->function != NULL ? place->function->module : NULL;

  for (gsize i = 0; i < MAX_RANGES && device->ports[i].first != 0; i++)
    if (g_strcmp0 (place->access, "port") == 0 && place->address >= device->ports[i].first &&
        place->address <= device->ports[i].last)
      return TRUE;
  return place->access != NULL && module != NULL && g_strv_contains (device->drivers, module);
}

gboolean
kp_rule_emulated_device (KpCase *vm, KpFinding *finding)
{
  const Device *worst = NULL;
  KpExitMatch exits = { 0 };
  guint64 cost_ns;

  for (gsize i = 0; i < G_N_ELEMENTS (devices); i++) {
    const KpExitMatch match = kp_case_match_exits (vm, is_device, &devices[i]);

    if (match.time_ns > exits.time_ns) {
      exits = match;
      worst = &devices[i];
    }
  }
  cost_ns = kp_case_weigh_vcpu_time (vm, exits.time_ns);
  if (worst == NULL || !kp_case_reaches (vm, cost_ns, LEAST_PERCENT))
    return FALSE;
  kp_finding_describe (finding, cost_ns,
                       "The guest drives an emulated %s. %s exits took %s of the vCPUs' time.",
                       worst->name, kp_figure_count (exits.count).text,
                       kp_case_share_vcpu_time (vm, exits.time_ns).text);
  kp_finding_prove_by_exits (finding, vm, &exits);
  kp_case_explain_exits (vm, is_device, worst);
  kp_remedy_propose (vm, (KpVmChange){ worst->cure }, finding);
  finding->trade_off = worst->trade_off;
  return TRUE;
}
