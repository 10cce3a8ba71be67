/* `ibway-sim exec`, `rsh` and `do`: one request each to a running fabric. */
#include "sim/commands.h"
#include "sim/live/system.h"
#include "sim/terminal.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define MAX_STATEMENT 65536

struct answer {
    int status;
    char *text;
    int namespaces[LIVE_NAMESPACES];
};

static int reach_fabric(const char *dir, GError **error)
{
    int dir_fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int fd = dir_fd < 0 ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = socket_address(dir_fd, LIVE_SOCKET);

    if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
        return fd;
    if (errno == ENOENT || errno == ECONNREFUSED)
        g_set_error(error, LIVE_ERROR, 0, "no fabric is running in %s; `ibway-sim live` starts one",
                    dir);
    else
        system_fail(error, "cannot reach the fabric in %s", dir);
    return -1;
}

static bool take_answer(int fd, struct answer *answer)
{
    struct live_message reply;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(answer->namespaces))];
    struct msghdr in = {.msg_iov = &(struct iovec){&reply, sizeof(reply)},
                        .msg_iovlen = 1,
                        .msg_control = control,
                        .msg_controllen = sizeof(control)};

    if (recvmsg(fd, &in, MSG_WAITALL | MSG_CMSG_CLOEXEC) != sizeof(reply))
        return false;

    const struct cmsghdr *rights = CMSG_FIRSTHDR(&in);

    memset(answer->namespaces, -1, sizeof(answer->namespaces));
    if (rights && rights->cmsg_len == CMSG_LEN(sizeof(answer->namespaces)))
        memcpy(answer->namespaces, CMSG_DATA(rights), sizeof(answer->namespaces));
    answer->status = reply.error;
    answer->text = g_malloc0((size_t)reply.size + 1);
    return live_read(fd, answer->text, reply.size);
}

/* Unless the status that it returns is 0, it has said why. */
static int ask(const char *dir, enum live_type type, const char *text, struct answer *answer)
{
    struct live_message request = {
        .type = type, .value = LIVE_VERSION, .size = (uint32_t)strlen(text)};
    g_autoptr(GError) error = NULL;

    if (strlen(text) > MAX_STATEMENT)
        return command_misused("the limit on an argument is %d bytes", MAX_STATEMENT);

    int fd = reach_fabric(dir, &error);

    if (fd >= 0 && !(live_write(fd, request, text) && take_answer(fd, answer)))
        g_set_error(&error, LIVE_ERROR, 0, "the fabric in %s stopped before it answered", dir);
    if (error || answer->status != STATUS_OK)
        terminal_print(stderr, "%s: %s\n", g_get_prgname(), error ? error->message : answer->text);
    return error ? STATUS_FAILED : answer->status;
}

/* Returns only if it fails. */
static int become(const char *dir, const char *host, char **command)
{
    g_autoptr(GError) error = NULL;
    struct answer answer = {0};
    int status = ask(dir, LIVE_ENTER, host, &answer);

    if (status == STATUS_OK && enter_host(answer.namespaces, answer.text, &error)) {
        execvp(command[0], command);
        system_fail(&error, "cannot run %s", command[0]);
    }
    if (error)
        terminal_print(stderr, "%s: %s\n", g_get_prgname(), error->message);
    g_free(answer.text);
    return error ? STATUS_FAILED : status;
}

/* A program on a host finds its own fabric's socket in /run. False once it has said why. */
static bool take_dir(int *argc, char ***argv, char **dir)
{
    const GOptionEntry flags[] = {
        {"dir", 0, 0, G_OPTION_ARG_FILENAME, dir,
         "The folder of a running fabric (on a host: its own)", "DIR"},
        {NULL},
    };

    if (!command_parse(argc, argv, flags))
        return false;
    if (!*dir && access("/run/" LIVE_SOCKET, F_OK) == 0)
        *dir = g_strdup("/run");
    if (!*dir)
        command_misused("--dir is missing");
    return *dir;
}

int exec_command(int argc, char **argv)
{
    g_autofree char *dir = NULL;

    if (!take_dir(&argc, &argv, &dir))
        return STATUS_BAD_INPUT;

    int first = argc > 2 && strcmp(argv[2], "--") == 0 ? 3 : 2;

    if (argc <= first)
        return command_misused("name a host, then -- and a command");
    argv[argc] = NULL;
    return become(dir, argv[1], argv + first);
}

/* Launchers give these flags of ssh's, which mean nothing here. Returns the word after them. */
static char **skip_ssh_flags(char **words)
{
    while (*words && words[0][0] == '-' && words[0][1] && strchr("lopxnqtT", words[0][1]))
        words += strchr("lop", words[0][1]) && !words[0][2] && words[1] ? 2 : 1;
    return words;
}

int rsh_command(int argc, char **argv)
{
    g_autofree char *dir = NULL;
    int own = 1;

    /* The words after the host are the command's, so only the leading flags are parsed. */
    while (own < argc && (g_str_has_prefix(argv[own], "--") || g_str_equal(argv[own - 1], "--dir")))
        own++;

    char **host = skip_ssh_flags(argv + own);

    if (!take_dir(&own, &argv, &dir))
        return STATUS_BAD_INPUT;
    if (!*host)
        return command_misused("name a host");

    g_autofree char *line = g_strjoinv(" ", skip_ssh_flags(host + 1));
    const char *shell[] = {"/bin/sh", *line ? "-c" : NULL, line, NULL};

    return become(dir, *host, (char **)shell);
}

int do_command(int argc, char **argv)
{
    g_autofree char *dir = NULL;
    struct answer answer = {0};

    if (!take_dir(&argc, &argv, &dir))
        return STATUS_BAD_INPUT;
    if (argc < 2)
        return command_misused("give a statement");
    argv[argc] = NULL;

    /* A statement reads the same without its quotes. */
    g_autofree char *statement = g_strjoinv(" ", argv + 1);
    int status = ask(dir, LIVE_DO, statement, &answer);

    if (status == STATUS_OK && answer.text)
        fputs(answer.text, stdout);
    g_free(answer.text);
    return status;
}
