package server

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/backend"
)

func TestLargeScratchIsNotUsedAgain(t *testing.T) {
	for _, s := range []*scratch{
		{messages: make([]backend.Outgoing, backend.MaxBatchLength)},
		{results: make([]backend.Sent, backend.MaxBatchLength)},
		{outcomes: make([]backend.Outcome, backend.MaxBatchLength)},
	} {
		s.recycle()
		require.Zero(t, cap(s.messages)+cap(s.results)+cap(s.outcomes))
	}
}
