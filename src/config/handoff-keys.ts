export const handoffKeys = {};
