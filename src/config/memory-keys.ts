export const memoryKeys = {};
