import type { ListedDelivery } from "../../api/routes/unanswered.ts";
import { duration, platformName } from "../format.ts";
import { Action } from "./controls.tsx";

export function Retry({ id }: { id: string }) {
  const params = { id };
  return (
    <Action run={(client) => client.request("POST", "/v1/deliveries/{id}/retry", { params })}>
      Retry
    </Action>
  );
}

/** What became of one letter. */
export function Delivery({ id, platform, state, error, at, settledAt }: ListedDelivery) {
  const to = platformName(platform);
  if (state === "pending") return <span>On its way to {to}</span>;
  if (state === "delivered") {
    return <span>{`Delivered to ${to} in ${duration((settledAt ?? at) - at)}`}</span>;
  }
  return (
    <div class="notice bad row">
      <span>{`Not delivered to ${to}. ${error}`}</span>
      <Retry id={id} />
    </div>
  );
}
