package pace

import "context"

type controlsKey struct{}

// AsControls returns a context whose runs are a hunt's controls. Such a run is timed out
// early if a test in it has failed, and it has taken far longer than any that has
// finished: a spec may wait minutes for what the failure has ruled out. In other runs,
// that would skew the rates of the later tests.
func AsControls(ctx context.Context) context.Context {
	return context.WithValue(ctx, controlsKey{}, true)
}

// AreControls reports whether ctx comes from AsControls.
func AreControls(ctx context.Context) bool { return ctx.Value(controlsKey{}) != nil }
