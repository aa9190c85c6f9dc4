// Runs the host's commands in the guest, as its process 1. A shell or Python would be several times slower at it.
//
// Job N is the script N.sh in the jobs folder, which both sides share, and its output goes to N.out and N.err there.
// Messages on a virtio serial port start jobs, signal them and report their end. The other side is guest_jobs.py.
// A job may also be a question to a unix socket. Then N.sh holds the socket's path on one line, and what to send.
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/reboot.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum kind {
    READY,    // to the host
    RUN,      // subject: a job
    STARTED,  // to the host. subject: a job; value: its process, or a negative errno
    SIGNAL,   // subject: a process, with its group; value: the signal
    ENDED,    // to the host. subject: a process; value: its exit status, or the negative signal
    ASK,      // subject: a job that is a question
};

struct message {
    int32_t kind;
    int32_t subject;
    int32_t value;
};

struct job_path {
    char text[48];
};

static int host;

// The host has gone, even if it was killed, so QEMU must go too.
static void power_off(void) {
    reboot(RB_POWER_OFF);
    err(1, "cannot power off");
}

// The port appears a moment after its driver is loaded.
static int open_port(void) {
    glob_t ports;
    while (glob("/dev/vport*", 0, NULL, &ports) != 0) {
        usleep(1000);
    }
    const int port = open(ports.gl_pathv[0], O_RDWR | O_CLOEXEC);
    if (port < 0) {
        err(1, "cannot open %s", ports.gl_pathv[0]);
    }
    globfree(&ports);
    return port;
}

static void tell(enum kind kind, int subject, int value) {
    const struct message message = {kind, subject, value};
    if (write(host, &message, sizeof(message)) != sizeof(message)) {
        power_off();
    }
}

static struct message hear(void) {
    struct message message;
    for (size_t heard = 0; heard < sizeof(message);) {
        const ssize_t count = read(host, (char *)&message + heard, sizeof(message) - heard);
        if (count <= 0) {
            power_off();
        }
        heard += count;
    }
    return message;
}

static struct job_path path_of(int job, const char *suffix) {
    struct job_path path;
    snprintf(path.text, sizeof(path.text), "/run/iblab/jobs/%d.%s", job, suffix);
    return path;
}

static int start_job(int job) {
    static char *const environment[] = {"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root", "LC_ALL=C", NULL};
    struct job_path script = path_of(job, "sh");
    char *const arguments[] = {"sh", script.text, NULL};

    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, path_of(job, "out").text, O_WRONLY | O_APPEND, 0);
    posix_spawn_file_actions_addopen(&files, STDERR_FILENO, path_of(job, "err").text, O_WRONLY | O_APPEND, 0);

    sigset_t nothing;
    sigemptyset(&nothing);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &nothing);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);

    pid_t process;
    const int error = posix_spawn(&process, "/bin/sh", &files, &attributes, arguments, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return error ? -error : process;
}

// The exit status of a question is an errno.
static void require(int has_succeeded) {
    if (!has_succeeded) {
        _exit(errno);
    }
}

// Passes on the answer up to the end of its first line, or of the connection.
static void ask(int job) {
    static char text[1 << 16];
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    FILE *question = fopen(path_of(job, "sh").text, "r");
    require(question && fgets(address.sun_path, sizeof(address.sun_path), question));
    address.sun_path[strcspn(address.sun_path, "\n")] = '\0';

    const int server = socket(AF_UNIX, SOCK_STREAM, 0);
    require(server >= 0 && connect(server, (struct sockaddr *)&address, sizeof(address)) == 0);
    while (!feof(question)) {
        const size_t count = fread(text, 1, sizeof(text), question);
        require(!ferror(question) && (count == 0 || send(server, text, count, MSG_NOSIGNAL) >= 0));
    }

    const int answer = open(path_of(job, "out").text, O_WRONLY | O_APPEND);
    ssize_t count;
    do {
        count = read(server, text, sizeof(text));
        require(count >= 0 && write(answer, text, count) == count);
    } while (count > 0 && !memchr(text, '\n', count));
}

// In a process of its own, as the server may be slow.
static int start_question(int job) {
    const pid_t process = fork();
    if (process == 0) {
        setsid();
        ask(job);
        _exit(0);
    }
    return process < 0 ? -errno : process;
}

static void obey(struct message message) {
    if (message.kind == RUN) {
        tell(STARTED, message.subject, start_job(message.subject));
    } else if (message.kind == ASK) {
        tell(STARTED, message.subject, start_question(message.subject));
    } else if (message.kind == SIGNAL) {
        killpg(message.subject, message.value);
    }
}

static void reap(int children) {
    struct signalfd_siginfo ignored;
    if (read(children, &ignored, sizeof(ignored)) < 0) {
        err(1, "cannot read a signal");
    }
    int status;
    for (pid_t process; (process = waitpid(-1, &status, WNOHANG)) > 0;) {
        tell(ENDED, process, WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status));
    }
}

int main(int count, char **arguments) {
    if (count != 2 || chdir(arguments[1]) != 0) {
        errx(1, "usage: agent WORKING_FOLDER");
    }
    sigset_t child_ended;
    sigemptyset(&child_ended);
    sigaddset(&child_ended, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_ended, NULL);
    const int children = signalfd(-1, &child_ended, SFD_CLOEXEC);

    host = open_port();
    tell(READY, 0, 0);
    for (;;) {
        struct pollfd sources[] = {{.fd = host, .events = POLLIN}, {.fd = children, .events = POLLIN}};
        if (poll(sources, 2, -1) < 0 && errno != EINTR) {
            err(1, "cannot poll");
        }
        if (sources[0].revents) {
            obey(hear());
        }
        if (sources[1].revents) {
            reap(children);
        }
    }
}
