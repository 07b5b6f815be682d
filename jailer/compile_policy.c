/* Runs at build time: compiles a policy with libseccomp, and prints the filters as C. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "jailer/policy.h"

static void check(int result, const char *what)
{
    if (result < 0) {
        fprintf(stderr, "compile-policy: %s: %s\n", what, strerror(-result));
        exit(EXIT_FAILURE);
    }
}

static void allow(scmp_filter_ctx filter, const struct policy_rule *rule)
{
    struct scmp_arg_cmp comparisons[POLICY_CONDITIONS_MAX];
    unsigned count = 0;
    for (; count < POLICY_CONDITIONS_MAX && rule->conditions[count].mask != 0; count++) {
        const struct policy_condition *wanted = &rule->conditions[count];
        comparisons[count] = (struct scmp_arg_cmp){wanted->argument, SCMP_CMP_MASKED_EQ,
                                                   wanted->mask, wanted->value};
    }
    int call = seccomp_syscall_resolve_name(rule->call);
    check(seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, call, count, comparisons), rule->call);
}

static void compile(enum jail_thread thread, FILE *output)
{
    scmp_filter_ctx filter =
        seccomp_init(policy_refusal ? SCMP_ACT_ERRNO(policy_refusal) : SCMP_ACT_KILL_PROCESS);
    check(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS), "seccomp_init");
    /* As a binary tree. To install a filter, the kernel runs it for every system call's number. */
    check(seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2), "seccomp_attr_set");
    for (size_t i = 0; i < policy_rule_count; i++) {
        struct policy_rule rule = policy_rules[i];
        for (unsigned key = 0; thread == JAIL_THREAD_MAIN && key < CONTROL_KEYS; key++)
            if (rule.threads == POLICY_WITH_KEY(key))
                rule = (struct policy_rule){
                    POLICY_MAIN,
                    rule.call,
                    {rule.conditions[0], WITH(JAIL_KEY_ARGUMENT(key), JAIL_KEY_BLANK(key))}};
        if (thread == JAIL_THREAD_SETUP || (rule.threads >> thread & 1))
            allow(filter, &rule);
    }
    /* A filter cannot see clone3's flags. This answer makes libc use clone instead. */
    if (thread == JAIL_THREAD_SETUP && policy_refusal != ENOSYS)
        check(seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0), "clone3");
    check(seccomp_export_bpf(filter, fileno(output)), "seccomp_export_bpf");
    seccomp_release(filter);
}

int main(void)
{
    puts("#include \"jailer/jail.h\"");
    for (int thread = 0; thread < JAIL_THREAD_KINDS; thread++) {
        FILE *program = tmpfile();
        check(program ? 0 : -errno, "tmpfile");
        compile(thread, program);
        rewind(program);
        printf("static const struct sock_filter jail_filter_%d[] = {\n", thread);
        for (struct sock_filter step; fread(&step, sizeof(step), 1, program) == 1;)
            printf("    {%#x, %u, %u, %#x},\n", step.code, step.jt, step.jf, step.k);
        puts("};");
        fclose(program);
    }
    puts("const struct sock_fprog jail_filters[] = {");
    for (int thread = 0; thread < JAIL_THREAD_KINDS; thread++)
        printf(
            "    {sizeof(jail_filter_%d) / sizeof(struct sock_filter), (void *)jail_filter_%d},\n",
            thread, thread);
    puts("};");
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
