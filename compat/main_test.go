package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheCodeMatchesTheListings(t *testing.T) {
	for _, l := range listings {
		t.Run(l.path, func(t *testing.T) {
			if err := l.check(); err != nil {
				t.Fatal(err)
			}
		})
	}
}

// A library's type in a signature would make its next major version ours too.
func TestOnlyAdaptersExposeOtherModulesTypes(t *testing.T) {
	a, err := productAPI()
	require.NoError(t, err)
	require.Equal(t, map[string][]string{
		module + "/metrics": {
			"github.com/prometheus/client_golang/prometheus",
			"go.opentelemetry.io/otel/propagation",
			"go.opentelemetry.io/otel/trace",
		},
	}, a.foreign)
}
