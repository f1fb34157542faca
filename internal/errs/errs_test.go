package errs_test

import (
	"context"
	"fmt"
	"io/fs"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/errs"
)

func TestAnUnknownOutcomeNeverAlsoSaysThatNothingWasWritten(t *testing.T) {
	refusal := fmt.Errorf("%w: %w", errs.ErrUnavailable, &fs.PathError{Op: "write", Path: "log", Err: context.DeadlineExceeded})
	require.ErrorIs(t, errs.During("mq", "send", refusal), errs.ErrUnavailable)

	err := errs.During("mq", "send", fmt.Errorf("%w: %w", errs.ErrOutcomeUnknown, refusal))
	require.NotErrorIs(t, err, errs.ErrUnavailable)
	require.ErrorIs(t, err, errs.ErrOutcomeUnknown)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.ErrorAs(t, err, new(*fs.PathError))
	require.ErrorContains(t, err, refusal.Error())
}
