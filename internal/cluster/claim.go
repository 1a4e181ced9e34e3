package cluster

import (
	"context"
	"net"
	"net/http"
)

// leases is where a Cluster keeps its own objects. A Lease is the kind that a suite is least likely to have a webhook for.
const leases = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"

type lease struct {
	Metadata metadata `json:"metadata"`
	Spec     struct {
		// Holder is the address of a relay.
		Holder string `json:"holderIdentity,omitempty"`
	} `json:"spec"`
}

// claimOf names the Lease which says that a controller is running.
func claimOf(c Controller) string { return "flakekit-" + string(c) }

// claim reports whether a controller is this Cluster's to run. It takes over from one that was killed, as when a test has
// restarted the API server.
func (c *Cluster) claim(ctx context.Context, controller Controller) (bool, error) {
	own := lease{Metadata: metadata{Name: claimOf(controller)}}
	own.Spec.Holder = c.relay.address
	err := c.api.send(ctx, http.MethodPost, leases, own, nil)
	if !hasCode(err, http.StatusConflict) {
		return err == nil, err
	}
	var held lease
	if err := c.api.send(ctx, http.MethodGet, leases+"/"+own.Metadata.Name, nil, &held); err != nil {
		return false, err
	}
	if held.Spec.Holder != own.Spec.Holder && isListening(held.Spec.Holder) {
		return false, nil
	}
	err = c.api.send(ctx, http.MethodPatch, leases+"/"+own.Metadata.Name, own, nil)
	return err == nil, err
}

func isListening(relay string) bool {
	_, port, _ := net.SplitHostPort(relay)
	conn, err := net.Dial("tcp", net.JoinHostPort(loopback, port))
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}
