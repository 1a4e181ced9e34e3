package actions

import (
	"testing"

	"github.com/stretchr/testify/require"

	"shop/api"
)

func withTestify(t *testing.T, order *api.Order) {
	require.NoError(t, k8s.Create(ctx, order)) // names it
	require.NoError(t, k8s.Delete(ctx, order)) // want "patched|condition Paid Unknown"
	require.Eventually(t, func() bool { return true }, api.Timeout, api.Interval)
}
