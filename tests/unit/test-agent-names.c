/* What the reader asks the agent, and which answers it believes. Threads play the probe and the
 * agent. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "kvm/reader/agent/program-names.h"
#include "kvm/reader/namer.h"
#include "src/base/encode.h"
#include "src/base/fd.h"
#include "src/base/io.h"
#include "tests/unit/fake-agent.h"
#include "tests/unit/fake-kernel.h"

#define FUNCTION_SIZE 0x100
#define IN_BPF_PROGRAM 0xffffffffc0900010

/* What the agent finds in each. A process has its file at an address of its own. */
enum {
  SERVER = 1,
  SIBLING,
  GONE,
  OTHER_BUILD,
  SHIFTED,
  STRIPPED,
  GARBLED,
};

#define BASE_GVA(pid) ((guint64) (pid) << 32)

typedef struct {
  KpLink *link;
  KpLink *probe_link;
  GThread *probe;
  GString *told; /* The probe's, until it has ended. */
  KpAgent *agent;
  KpProgramNames *names;
  int n_requests[KP_REQUEST_LOCATE + 1]; /* Atomic, as is the next. */
  int n_questions;
} Fixture;

typedef struct {
  Fixture *fixture;
  int fd;
} Connection;

static const KpReaderConfig config = { .has_agent_socket = TRUE };

static void
write_place (GByteArray *out, guint32 pid, guint64 gva)
{
  const guint64 offset = gva - BASE_GVA (pid) + (pid == SHIFTED);
  g_autofree char *name = g_strdup_printf ("_Z2f%uv", (guint) (offset / FUNCTION_SIZE % 10));

  kp_encode_string (out, pid != GONE ? "/bin/server" : NULL);
  if (pid == GONE || pid == GARBLED)
    return;
  kp_encode_string (out, pid == OTHER_BUILD ? "ffff" : "abcd");
  kp_encode_string (out, pid != STRIPPED ? name : NULL);
  kp_encode_u64 (out, offset);
  kp_encode_u64 (out, offset - offset % FUNCTION_SIZE);
  kp_encode_u64 (out, FUNCTION_SIZE);
}

static void
write_answer (Fixture *fixture, const KpPacket *request, GByteArray *out)
{
  static const char kallsyms[] = "ffffffff81000000 T _stext\n"
                                 "ffffffffc0900000 t bpf_prog_filter\t[bpf]\n";
  KpCursor questions = kp_cursor (request->payload, request->payload_size);
  const char *process;
  guint32 pid;
  guint64 gva;

  g_atomic_int_inc (&fixture->n_requests[request->type]);
  if (request->type == KP_REQUEST_KALLSYMS)
    g_byte_array_append (out, (const guint8 *) kallsyms, strlen (kallsyms));
  while (kp_cursor_read_u32 (&questions, &pid, NULL) &&
         kp_cursor_read_string (&questions, &process, NULL) &&
         kp_cursor_read_u64 (&questions, &gva, NULL)) {
    g_assert_cmpstr (process, ==, "server");
    g_atomic_int_inc (&fixture->n_questions);
    write_place (out, pid, gva);
  }
}

static gpointer
play_agent (gpointer data)
{
  g_autofree Connection *connection = data;
  kp_autofd int fd = connection->fd;
  g_autoptr (KpWire) wire = kp_wire_new (fd);
  KpPacket request;

  while (kp_wire_receive (wire, &request, KP_NO_DEADLINE, NULL)) {
    g_autoptr (GByteArray) answer = g_byte_array_new ();

    write_answer (connection->fixture, &request, answer);
    fake_agent_answer (wire, &request, answer->data, answer->len);
  }
  return NULL;
}

static GThread *
connect_to_agent (Fixture *fixture)
{
  int ends[2];

  g_assert_no_errno (socketpair (AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
  kp_link_attach_fd (fixture->probe_link, ends[0]);
  kp_link_queue (fixture->probe_link, KP_MESSAGE_DONE, NULL);
  return g_thread_new ("agent", play_agent,
                       g_memdup2 (&(Connection){ fixture, ends[1] }, sizeof (Connection)));
}

static gpointer
play_probe (gpointer data)
{
  Fixture *fixture = data;
  GThread *agent = NULL;
  KpMessage message;
  KpFrame function;

  while (kp_link_receive (fixture->probe_link, &message, KP_NO_DEADLINE, NULL)) {
    g_assert_cmpuint (message.type, !=, KP_MESSAGE_LOADING);
    if (message.type == KP_MESSAGE_OPEN) {
      g_clear_pointer (&agent, g_thread_join);
      agent = connect_to_agent (fixture);
    } else if (message.type == KP_MESSAGE_NAME) {
      g_assert_true (kp_message_read_name (&message.body, &function, NULL));
      g_string_append_printf (fixture->told, "%s %s %s %x-%x\n", function.mapping.path,
                              function.mapping.build_id, function.name,
                              (guint) function.function_offset, (guint) function.offset);
    }
  }
  g_clear_pointer (&agent, g_thread_join);
  return NULL;
}

static void
set_up (Fixture *fixture, gconstpointer data)
{
  int ends[2];

  g_assert_no_errno (socketpair (AF_UNIX, SOCK_STREAM, 0, ends));
  fixture->link = kp_link_new (ends[0]);
  fixture->probe_link = kp_link_new (ends[1]);
  kp_link_accept_fds (fixture->link);
  fixture->told = g_string_new (NULL);
  fixture->probe = g_thread_new ("probe", play_probe, fixture);
  fixture->agent = kp_agent_new (fixture->link, &config);
  fixture->names = kp_program_names_new (fixture->agent, fixture->link);
}

/* @data: all the names that the probe must have been told, or NULL if that doesn't matter. */
static void
tear_down (Fixture *fixture, gconstpointer data)
{
  kp_program_names_tell (fixture->names, G_MAXUINT);
  kp_link_drain (fixture->link, NULL);
  kp_program_names_free (fixture->names);
  kp_agent_free (fixture->agent);
  kp_link_free (fixture->link);
  g_thread_join (fixture->probe);
  if (data != NULL)
    g_assert_cmpstr (fixture->told->str, ==, data);
  kp_link_free (fixture->probe_link);
  g_string_free (fixture->told, TRUE);
}

/* The reader has inferred a start that is a little off. */
static KpFrame
see_in (Fixture *fixture, KpMapping mapping, guint32 pid, guint64 offset)
{
  const KpSnapshotTask task = { .comm = "server", .pid = pid };
  KpFrame frame = { .mapping = mapping,
                    .offset = offset,
                    .function_offset = offset - offset % FUNCTION_SIZE + 1 };

  kp_program_names_apply (fixture->names, &task, BASE_GVA (pid) + offset, &frame);
  return frame;
}

static KpFrame
see (Fixture *fixture, guint32 pid, guint64 offset)
{
  return see_in (fixture, (KpMapping){ "/bin/server", "abcd" }, pid, offset);
}

/* Returns: how many questions the agent has had in all, once none is open. */
static int
exchange (Fixture *fixture)
{
  for (kp_program_names_ask (fixture->names, TRUE); kp_program_names_is_owed (fixture->names);
       kp_program_names_ask (fixture->names, TRUE))
    g_assert_true (kp_agent_wait (fixture->agent, KP_NO_DEADLINE));
  return g_atomic_int_get (&fixture->n_questions);
}

static void
test_one_question_for_each_function (Fixture *fixture, gconstpointer data)
{
  for (guint64 offset = 0x110; offset < 0x300; offset += 0x20) {
    g_assert_null (see (fixture, SERVER, offset).name);
    g_assert_null (see (fixture, SIBLING, offset).name);
  }
  g_assert_cmpint (exchange (fixture), ==, 2);
  g_assert_cmpint (g_atomic_int_get (&fixture->n_requests[KP_REQUEST_LOCATE]), ==, 1);

  g_assert_cmpstr (see (fixture, GONE, 0x1ff).name, ==, "_Z2f1v");
  g_assert_cmphex (see (fixture, SERVER, 0x280).function_offset, ==, 0x200);
  g_assert_cmpint (exchange (fixture), ==, 2);
  g_assert_null (see (fixture, SERVER, 0x300).name);
  g_assert_null (see_in (fixture, (KpMapping){ "/bin/server", "ffff" }, SERVER, 0x110).name);
}

static void
test_another_process_is_asked (Fixture *fixture, gconstpointer data)
{
  static const guint32 misses[] = { GONE, OTHER_BUILD, SHIFTED };

  for (int i = 0; i < (int) G_N_ELEMENTS (misses); i++) {
    for (int repeat = 0; repeat < 2; repeat++) {
      g_assert_null (see (fixture, misses[i], 0x110).name);
      g_assert_cmpint (exchange (fixture), ==, i + 1);
    }
  }
  see (fixture, SERVER, 0x110);
  exchange (fixture);
  g_assert_cmpstr (see (fixture, GONE, 0x110).name, ==, "_Z2f1v");
}

static void
test_path_stands_in_for_build_id (Fixture *fixture, gconstpointer data)
{
  for (int round = 0; round < 2; round++) {
    g_assert_null (see_in (fixture, (KpMapping){ "/bin/other" }, SERVER, 0x110).name);
    g_assert_cmpstr (see_in (fixture, (KpMapping){ "/bin/server" }, SERVER, 0x110).name, ==,
                     round == 0 ? NULL : "_Z2f1v");
    g_assert_cmpint (exchange (fixture), ==, 2);
  }
  g_assert_null (see_in (fixture, (KpMapping){ "/bin/server", .serial = 1 }, SERVER, 0x110).name);
}

static void
test_stripped_file_is_given_up (Fixture *fixture, gconstpointer data)
{
  for (guint64 i = 0; i < 200; i++) {
    see (fixture, STRIPPED, i / 2 * FUNCTION_SIZE + 8);
    exchange (fixture);
  }
  g_assert_cmpint (exchange (fixture), ==, 32);
  g_assert_cmpuint (kp_program_names_count_unanswered (fixture->names, 0), ==, 0);
}

static void
test_questions_are_bounded (Fixture *fixture, gconstpointer data)
{
  for (guint64 i = 0; i < 100000; i++)
    see (fixture, SERVER, i * FUNCTION_SIZE + 8);
  kp_program_names_ask (fixture->names, FALSE);
  g_assert_cmpuint (kp_program_names_count_unanswered (fixture->names, 0), ==, 1024);
  g_assert_cmpint (exchange (fixture), ==, 1024);
  g_assert_cmpint (g_atomic_int_get (&fixture->n_requests[KP_REQUEST_LOCATE]), ==, 16);
  g_assert_cmpuint (kp_program_names_count_unanswered (fixture->names, 0), ==, 0);
}

static void
test_nonsense_is_counted (Fixture *fixture, gconstpointer data)
{
  see (fixture, SERVER, 0x110);
  see (fixture, GARBLED, 0x210);
  exchange (fixture);
  g_assert_cmpuint (kp_program_names_count_unanswered (fixture->names, 0), ==, 1);
}

static const char *
sample_kernel (KpNamer *namer, guint64 gva)
{
  KpFrame leaf;

  g_usleep (1000);
  kp_namer_review (namer);
  kp_namer_update (namer);
  leaf = kp_namer_locate (namer, gva);
  kp_namer_count (namer, &leaf);
  return leaf.name;
}

/* The probe checks that the reader never says that it will wait. */
static void
test_kallsyms_only_for_what_memory_lacks (Fixture *fixture, gconstpointer data)
{
  FakeRam *ram = fake_ram_new (KP_UNWIND_ORC);
  const guint64 in_vfs_read = FAKE_GVA (ram, code[FAKE_VFS_READ]);
  const KpMachine machine = fake_ram_get_machine (ram);
  KpTracker *tracker = kp_tracker_new (&machine);
  KpNamer *namer = kp_namer_new (&config, fixture->link, tracker, NULL);

  for (int i = 0; i < 100; i += kp_namer_get_tally (namer)->agent_transport != NULL)
    g_assert_cmpstr (sample_kernel (namer, in_vfs_read), ==, "vfs_read");
  g_assert_cmpint (g_atomic_int_get (&fixture->n_requests[KP_REQUEST_KALLSYMS]), ==, 0);

  while (sample_kernel (namer, IN_BPF_PROGRAM) == NULL)
    continue;
  g_assert_cmpstr (sample_kernel (namer, IN_BPF_PROGRAM), ==, "bpf_prog_filter");
  g_assert_cmpstr (sample_kernel (namer, in_vfs_read), ==, "vfs_read");
  g_assert_cmpint (g_atomic_int_get (&fixture->n_requests[KP_REQUEST_KALLSYMS]), ==, 1);

  kp_namer_free (namer);
  kp_tracker_free (tracker);
  free (ram);
}

static void
add_test (const char *name, void (*test) (Fixture *, gconstpointer), const char *told)
{
  g_autofree char *path = g_strconcat ("/agent-names/", name, NULL);

  g_test_add (path, Fixture, told, set_up, test, tear_down);
}

int
main (int argc, char **argv)
{
  static const char first[] = "/bin/server abcd f1 100-1ff\n";

  g_test_init (&argc, &argv, NULL);
  (void) signal (SIGPIPE, SIG_IGN);
  add_test ("once", test_one_question_for_each_function,
            "/bin/server abcd f1 100-1ff\n/bin/server abcd f2 200-2ff\n");
  add_test ("another-process", test_another_process_is_asked, first);
  add_test ("by-path", test_path_stands_in_for_build_id, NULL);
  add_test ("stripped", test_stripped_file_is_given_up, "");
  add_test ("bounded", test_questions_are_bounded, NULL);
  add_test ("nonsense", test_nonsense_is_counted, first);
  add_test ("kernel", test_kallsyms_only_for_what_memory_lacks, "");
  return g_test_run ();
}
