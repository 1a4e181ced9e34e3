package actions

import (
	"testing"

	"shop/api"
)

func plain(t *testing.T, order *api.Order) {
	_ = k8s.Create(ctx, order) // names it
	_ = k8s.Delete(ctx, order) // want "patched|finalizer - other"
}
