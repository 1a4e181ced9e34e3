package testenv

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const marker = "testenv.flakekit.example"

// awaitAdmission waits until kube-apiserver calls the installed webhooks, which it
// learns of through watches. Those deliver in order, so once a webhook that was
// added last is in force, the others are too. That one leads to a path that nobody serves,
// for dry runs with a label of ours.
func (e *Env) awaitAdmission(ctx context.Context) error {
	hooks := e.Environment.WebhookInstallOptions
	c, err := client.New(e.Environment.Config, client.Options{})
	if err != nil {
		return err
	}
	meta := metav1.ObjectMeta{Name: marker, Namespace: metav1.NamespaceDefault, Labels: map[string]string{marker: ""}}
	target := admissionv1.WebhookClientConfig{URL: ptr.To(fmt.Sprintf("https://%s/%s", net.JoinHostPort(hooks.LocalServingHost, strconv.Itoa(hooks.LocalServingPort)), marker)), CABundle: hooks.LocalServingCAData}
	rules := []admissionv1.RuleWithOperations{{
		Operations: []admissionv1.OperationType{admissionv1.Create},
		Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"podtemplates"}},
	}}
	only, none, versions := &metav1.LabelSelector{MatchLabels: meta.Labels}, ptr.To(admissionv1.SideEffectClassNone), []string{"v1"}
	var markers []client.Object
	if len(hooks.MutatingWebhooks) > 0 {
		markers = append(markers, &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: marker}, Webhooks: []admissionv1.MutatingWebhook{
			{Name: "mutating." + marker, ClientConfig: target, Rules: rules, ObjectSelector: only, SideEffects: none, AdmissionReviewVersions: versions},
		}})
	}
	if len(hooks.ValidatingWebhooks) > 0 {
		markers = append(markers, &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: marker}, Webhooks: []admissionv1.ValidatingWebhook{
			{Name: "validating." + marker, ClientConfig: target, Rules: rules, ObjectSelector: only, SideEffects: none, AdmissionReviewVersions: versions},
		}})
	}
	probe := &corev1.PodTemplate{ObjectMeta: meta, Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "i"}}}}}
	for _, m := range markers {
		want := "validating." + marker
		if _, mutating := m.(*admissionv1.MutatingWebhookConfiguration); mutating {
			want = "mutating." + marker
		}
		if err := c.Create(ctx, m); err != nil {
			return err
		}
		var last error
		err := wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(ctx context.Context) (bool, error) {
			last = c.Create(ctx, probe.DeepCopy(), client.DryRunAll)
			return last != nil && strings.Contains(last.Error(), want), nil
		})
		if err != nil {
			return fmt.Errorf("kube-apiserver doesn't call the webhooks: %w", errors.Join(err, last))
		}
		if err := c.Delete(ctx, m); err != nil {
			return err
		}
	}
	return nil
}
