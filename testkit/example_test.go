package testkit_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flakekit/flakekit/internal/testserver"
	"github.com/flakekit/flakekit/testkit"
)

// sample stands for a suite's own client, and an object that it has made.
func sample() (context.Context, client.Client, *corev1.ConfigMap) {
	ctx, cm := context.Background(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", GenerateName: "sample-"}, Data: map[string]string{"replicas": "1"}}
	if err := testkit.Create(ctx, testserver.Env.Client, cm); err != nil {
		log.Panic(err)
	}
	return ctx, testserver.Env.Client, cm
}

func ExampleUpdate() {
	ctx, k8sClient, cm := sample()

	cm.Data["lost"] = "a change outside mutate doesn't survive the read"
	err := testkit.Update(ctx, k8sClient, cm, func() error {
		cm.Data["replicas"] = "3"
		return nil
	})
	fmt.Println(cm.Data, err)
	// Output: map[replicas:3] <nil>
}

// This is what Update does for you.
func ExampleGetResourceFunc() {
	ctx, k8sClient, cm := sample()

	refetch := testkit.GetResourceFunc(ctx, k8sClient, client.ObjectKeyFromObject(cm), cm)
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if err := refetch(); err != nil { // Without this, every attempt sends the same stale object.
			return err
		}
		cm.Data["replicas"] = "3"
		return k8sClient.Update(ctx, cm)
	})
	fmt.Println(err)
	// Output: <nil>
}

func ExampleRetryTransient() {
	ctx, k8sClient, cm := sample()

	err := testkit.Patch(ctx, k8sClient, cm, func() error {
		cm.Data["replicas"] += "0" // applied once, even if a response is lost
		return nil
	}, testkit.RetryTransient(time.Minute))
	fmt.Println(cm.Data, errors.Is(err, testkit.ErrUnknownOutcome))
	// Output: map[replicas:10] false
}

func ExampleDelete() {
	ctx, k8sClient, cm := sample()

	fmt.Println(testkit.Delete(ctx, k8sClient, cm, testkit.WithDeleteOptions(client.GracePeriodSeconds(0))))
	// Output: <nil>
}

func ExampleFetch() {
	ctx, k8sClient, cm := sample()
	g := gomega.NewGomega(func(message string, _ ...int) { log.Panic(message) })

	g.Expect(testkit.DeleteAndWait(ctx, k8sClient, cm)).To(gomega.Succeed())
	fmt.Println(g.Consistently(testkit.Fetch(ctx, k8sClient, cm)).Should(testkit.BeGone()))
	// Output: true
}

func ExampleHaveCondition() {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"}}
	fmt.Println(testkit.HaveCondition(corev1.PodReady, corev1.ConditionTrue).FailureMessage(pod))
	// Output:
	// Expected Pod default/web to have the condition Ready=True for its current generation
	// Last seen: no such condition, among []
}
