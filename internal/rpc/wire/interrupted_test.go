package wire

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/errs"
)

func TestRefusedCancellationLeavesTheOutcomeUnknown(t *testing.T) {
	err := Interrupted(fmt.Errorf("%w: %w", errs.ErrUnavailable, ErrSessionLost), errs.ErrOutcomeUnknown)
	require.ErrorIs(t, err, errs.ErrOutcomeUnknown)
	require.NotErrorIs(t, err, errs.ErrUnavailable)
}
