package pace

import "context"

type stragglersKey struct{}

// EndingStragglers returns a context under which a run is timed out early if a test in
// it has failed, and it has taken far longer than any that has finished: a spec may
// wait minutes for what the failure has ruled out. That suits a hunt's controls, but
// would skew the rates of the later tests.
func EndingStragglers(ctx context.Context) context.Context {
	return context.WithValue(ctx, stragglersKey{}, true)
}

// EndsStragglers reports whether ctx comes from EndingStragglers.
func EndsStragglers(ctx context.Context) bool { return ctx.Value(stragglersKey{}) != nil }
