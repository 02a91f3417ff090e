#pragma once

#include <string_view>

namespace stoker {

// What a sandbox may call with any arguments. Everything else answers ENOSYS, as an older kernel would, so
// that libraries fall back. Left out on purpose: mounts and namespaces, BPF, perf, io_uring, userfaultfd,
// keyrings, modules, clocks, swap and handles that bypass paths.
constexpr std::string_view kAllowedSyscalls =
    // Files
    "access cachestat chdir chmod chown close close_range copy_file_range creat dup dup2 dup3 faccessat "
    "faccessat2 "
    "fadvise64 fallocate fchdir fchmod fchmodat fchmodat2 fchown fchownat fcntl fdatasync flock fstat "
    "fstatfs fsync "
    "ftruncate getcwd getdents getdents64 ioctl lchown link linkat lseek lstat mkdir mkdirat mknod mknodat "
    "newfstatat open openat openat2 pipe pipe2 pread64 preadv preadv2 pwrite64 pwritev pwritev2 read "
    "readahead "
    "readlink readlinkat readv rename renameat renameat2 rmdir sendfile splice stat statfs statx symlink "
    "symlinkat "
    "sync sync_file_range syncfs tee truncate umask unlink unlinkat utime utimensat utimes futimesat "
    "vmsplice write "
    "writev fgetxattr flistxattr fremovexattr fsetxattr getxattr lgetxattr listxattr llistxattr lremovexattr "
    "lsetxattr removexattr setxattr inotify_add_watch inotify_init inotify_init1 inotify_rm_watch io_cancel "
    "io_destroy io_getevents io_pgetevents io_setup io_submit "
    // Memory, and its placement on NUMA nodes, which CUDA and NCCL set
    "brk madvise membarrier memfd_create mincore mlock mlock2 mlockall mmap mprotect mremap mseal msync "
    "munlock "
    "munlockall munmap pkey_alloc pkey_free pkey_mprotect map_shadow_stack get_mempolicy mbind set_mempolicy "
    // Processes and threads; a debugger or profiler can reach only the sandbox's own
    "arch_prctl capget capset execve execveat exit exit_group fork futex futex_requeue futex_wait "
    "futex_waitv "
    "futex_wake get_robust_list getcpu getpgid getpgrp getpid getppid getpriority getrandom getrlimit "
    "getrusage "
    "getsid gettid ioprio_get ioprio_set landlock_add_rule landlock_create_ruleset landlock_restrict_self "
    "pidfd_getfd pidfd_open pidfd_send_signal prctl prlimit64 process_vm_readv process_vm_writev ptrace "
    "restart_syscall rseq sched_get_priority_max sched_get_priority_min sched_getaffinity sched_getattr "
    "sched_getparam sched_getscheduler sched_rr_get_interval sched_setaffinity sched_setattr sched_setparam "
    "sched_setscheduler sched_yield seccomp set_robust_list set_tid_address setpgid setpriority setrlimit "
    "setsid "
    "sysinfo times uname vfork wait4 waitid "
    // Users
    "getegid geteuid getgid getgroups getresgid getresuid getuid setfsgid setfsuid setgid setgroups setregid "
    "setresgid setresuid setreuid setuid "
    // Signals, time and waiting
    "alarm clock_getres clock_gettime clock_nanosleep epoll_create epoll_create1 epoll_ctl epoll_pwait "
    "epoll_pwait2 epoll_wait eventfd eventfd2 getitimer gettimeofday kill nanosleep pause poll ppoll "
    "pselect6 "
    "rt_sigaction rt_sigpending rt_sigprocmask rt_sigqueueinfo rt_sigreturn rt_sigsuspend rt_sigtimedwait "
    "rt_tgsigqueueinfo select setitimer sigaltstack signalfd signalfd4 tgkill time timer_create timer_delete "
    "timer_getoverrun timer_gettime timer_settime timerfd_create timerfd_gettime timerfd_settime tkill "
    // Sockets and other communication
    "accept accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmmsg recvmsg "
    "sendmmsg "
    "sendmsg sendto setsockopt shutdown socketpair mq_getsetattr mq_notify mq_open mq_timedreceive "
    "mq_timedsend "
    "mq_unlink msgctl msgget msgrcv msgsnd semctl semget semop semtimedop shmat shmctl shmdt shmget";

}  // namespace stoker
