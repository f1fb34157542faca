package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBadOptionsAreRefused(t *testing.T) {
	for args, problem := range map[string]string{
		"-workloads async,nope": `"nope" is not one of durable-wait,`,
		"-systems=":             `"" is not one of`,
		"-rounds 0":             "must be positive",
		"-cpuprofile cpu.prof":  "needs one workload",
		"async":                 "unexpected argument",
	} {
		_, err := parseOptions(strings.Fields(args))
		assert.ErrorContains(t, err, problem, args)
	}
}

func TestRowHoldsTheSelectedSystemsThatApply(t *testing.T) {
	opts, err := parseOptions(strings.Fields("-workloads durable,drain -systems goqite,nats-tuned,fdatasync"))
	require.NoError(t, err)

	durable := newContest(opts, opts.workloads[0])
	require.Len(t, durable.jobs, 2)
	assert.Equal(t, "goqite", durable.jobs[0].System)
	assert.Equal(t, "fdatasync", durable.jobs[1].System)
	assert.Equal(t, []string{"nats", "nsqd"}, durable.row.Omitted)

	drain := newContest(opts, opts.workloads[1])
	require.Len(t, drain.jobs, 2)
	assert.Equal(t, opts.backlog, drain.jobs[0].Backlog)
	assert.Less(t, drain.jobs[1].Backlog, opts.backlog)
	assert.NotEmpty(t, drain.row.Entries[1].Notes, "a smaller backlog must be disclosed")
}
