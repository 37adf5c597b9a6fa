import { useEffect, useState } from "preact/hooks";

type Query = Record<string, string | number | undefined>;

/** Where the reader is, such as `#/runs/run_1?step=4`. A reload or a shared link comes back to it. */
export interface Route {
  page: string;
  id: string;
  query: Record<string, string | undefined>;
}

export function currentRoute(): Route {
  const [, page = "", id = "", search] = /^#\/([\w-]*)\/?([\w-]*)\??(.*)/.exec(location.hash) ?? [];
  return { page, id, query: Object.fromEntries(new URLSearchParams(search)) };
}

export function href(path: string, query: Query = {}): string {
  const search = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) if (value) search.set(name, String(value));
  return `#/${path}${search.size > 0 ? `?${search}` : ""}`;
}

/** This page, with some of its query changed. */
export function here(changes: Query): string {
  const { page, id, query } = currentRoute();
  return href(id ? `${page}/${id}` : page, { ...query, ...changes });
}

export function useRoute(): Route {
  const [route, setRoute] = useState(currentRoute);
  useEffect(() => {
    const follow = () => setRoute(currentRoute());
    addEventListener("hashchange", follow);
    follow();
    return () => removeEventListener("hashchange", follow);
  }, []);
  return route;
}
