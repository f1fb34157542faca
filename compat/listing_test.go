package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func newListing(t *testing.T, text string, features ...string) listing {
	path := filepath.Join(t.TempDir(), "listing.txt")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	return listing{path, func() ([]string, error) { return features, nil }}
}

func requireText(t *testing.T, want string, l listing) {
	t.Helper()
	text, err := os.ReadFile(l.path)
	require.NoError(t, err)
	require.Equal(t, want, string(text))
}

// requireVerdict lists the features before a change, and checks those after it.
func requireVerdict(t *testing.T, want error, before, after []string) {
	t.Helper()
	l := newListing(t, "", before...)
	require.NoError(t, l.update(false))
	l.features = func() ([]string, error) { return after, nil }
	require.ErrorIs(t, l.check(), want, "before: %q\nafter: %q", before, after)
}

func TestAnAdditionIsOutOfDateUntilTheUpdate(t *testing.T) {
	l := newListing(t, "b\r\n", "b", "a", "a")
	require.ErrorIs(t, l.check(), errOutOfDate)
	require.ErrorContains(t, l.check(), "\n+ a")
	require.NoError(t, l.update(false))
	requireText(t, "a\nb\n", l)
	require.NoError(t, l.check())
}

func TestAnUpdateDropsALineOnlyIfAllowed(t *testing.T) {
	l := newListing(t, "a\nb\n", "a", "c")
	require.ErrorIs(t, l.check(), errIncompatible)
	require.ErrorContains(t, l.check(), "\n- b\n+ c")
	require.ErrorIs(t, l.update(false), errIncompatible)
	requireText(t, "a\nb\n", l)
	require.NoError(t, l.update(true))
	requireText(t, "a\nc\n", l)
}

func TestAnUpdateKeepsTheListingIfTheCodeCannotBeRead(t *testing.T) {
	l := newListing(t, "a\n")
	l.features = func() ([]string, error) { return nil, errors.ErrUnsupported }
	require.ErrorIs(t, l.update(true), errors.ErrUnsupported)
	requireText(t, "a\n", l)
}

func TestADeletedListingIsNotStartedAnew(t *testing.T) {
	l := newListing(t, "a\n", "b")
	require.NoError(t, os.Remove(l.path))
	require.ErrorIs(t, l.check(), fs.ErrNotExist)
	require.ErrorIs(t, l.update(false), fs.ErrNotExist)
}
